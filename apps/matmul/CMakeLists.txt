target_sources(starling_apps PRIVATE files.cpp matmul.cpp multiply.cpp plan.cpp settings.cpp shares.cpp verify.cpp)
