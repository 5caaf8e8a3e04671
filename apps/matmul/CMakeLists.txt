target_sources(starling_apps PRIVATE balance.cpp files.cpp matmul.cpp multiply.cpp plan.cpp
                                     repeats.cpp saves.cpp settings.cpp shares.cpp verify.cpp)
