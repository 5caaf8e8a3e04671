target_sources(starling_compute PRIVATE matched_filter.cpp mean_threshold.cpp naive.cpp)
