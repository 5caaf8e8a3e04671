pkg_check_modules(Yaml REQUIRED IMPORTED_TARGET yaml-cpp)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
starling_library(launch ${sources})
target_include_directories(starling_launch PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(
  starling_launch
  PUBLIC starling_runtime
  PRIVATE fmt::fmt PkgConfig::Yaml ${CMAKE_DL_LIBS})
target_compile_definitions(starling_launch PRIVATE STARLING_VERSION="${PROJECT_VERSION}")
