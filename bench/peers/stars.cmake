find_package(TIFF REQUIRED)
add_executable(libtiff_decode libtiff_decode.cpp)
starling_source_options(libtiff_decode)
target_link_libraries(libtiff_decode PRIVATE TIFF::TIFF OpenMP::OpenMP_CXX)
