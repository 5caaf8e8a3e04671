add_executable(filter_kernels filter_kernels.cpp)
starling_source_options(filter_kernels)
target_include_directories(filter_kernels SYSTEM PRIVATE ${STARLING_OPENCV_INCLUDE})
target_link_libraries(filter_kernels PRIVATE starling_compute fmt::fmt ${STARLING_OPENCV_core}
                                             ${STARLING_OPENCV_imgproc})
