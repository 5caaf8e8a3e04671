starling_library(npu empty.cpp)
target_link_libraries(
  starling_npu
  PUBLIC starling_compute
  PRIVATE fmt::fmt)
