target_sources(starling_compute PRIVATE direct_sum.cpp)
