target_sources(starling_apps PRIVATE adaptive.cpp peaks.cpp pixel_kernels.cpp preview.cpp stars_app.cpp)
