target_sources(starling_apps PRIVATE exposure.cpp sky.cpp star_field.cpp)
