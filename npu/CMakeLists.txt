file(GLOB sources CONFIGURE_DEPENDS *.cpp color/*.cpp files/*.cpp gemm/*.cpp layout/*.cpp
     mapper/*.cpp operations/*.cpp simulator/*.cpp)
starling_library(npu ${sources})

set(devices devices/phoenix.toml devices/vc1902.toml devices/ascend-a2.toml)
starling_embed(starling_npu ${devices})
if(STARLING_BUILD_PROGRAM)
  install(FILES ${devices} DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/starling/examples/npu)
endif()

# toml++ is used as headers alone, so that programs that link this library need nothing more.
find_file(STARLING_TOML_HEADER toml++/toml.h PATHS /usr/include NO_CMAKE_FIND_ROOT_PATH REQUIRED)
target_link_libraries(
  starling_npu
  PUBLIC starling_compute
  PRIVATE fmt::fmt OpenMP::OpenMP_CXX)
