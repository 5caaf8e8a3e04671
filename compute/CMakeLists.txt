starling_library(compute cpu_device.cpp dispatcher.cpp efforts.cpp)
target_link_libraries(
  starling_compute
  PUBLIC starling_core
  PRIVATE hwy::hwy OpenMP::OpenMP_CXX fmt::fmt)

# Only the tests run the naive twins, so the program's build leaves them out.
starling_library(twins EXCLUDE_FROM_ALL naive_device.cpp)
target_link_libraries(starling_twins PUBLIC starling_compute)

add_subdirectory(filter)
add_subdirectory(gravity)
add_subdirectory(matrix)
add_subdirectory(network)
add_subdirectory(nn)
add_subdirectory(sharing)
add_subdirectory(stars)
add_subdirectory(transformer)
