target_sources(starling_compute PRIVATE driver.cpp microkernel.cpp naive.cpp)
