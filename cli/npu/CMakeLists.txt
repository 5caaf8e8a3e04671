target_sources(starling PRIVATE commands.cpp)
