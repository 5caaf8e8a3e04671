target_sources(starling_compute PRIVATE color.cpp convolution.cpp convolution_plan.cpp
                                        fourier_convolution.cpp fourier_plan.cpp sobel.cpp)
