pkg_check_modules(Yaml REQUIRED IMPORTED_TARGET yaml-cpp)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
# Its folders share most of their templates, so they are one unit.
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP launch)
starling_library(launch ${sources})
target_include_directories(starling_launch PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(
  starling_launch
  PUBLIC starling_runtime
  PRIVATE fmt::fmt PkgConfig::Yaml ${CMAKE_DL_LIBS})
target_compile_definitions(starling_launch PRIVATE STARLING_VERSION="${PROJECT_VERSION}")
