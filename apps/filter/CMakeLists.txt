target_sources(starling_apps PRIVATE app.cpp filter.cpp kernel.cpp settings.cpp streams.cpp)
