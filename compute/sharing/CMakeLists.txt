target_sources(starling_compute PRIVATE share_by_speed.cpp slices.cpp take_fastest.cpp)
