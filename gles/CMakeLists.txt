starling_library(gles empty.cpp)
target_link_libraries(
  starling_gles
  PUBLIC starling_compute
  PRIVATE fmt::fmt)
