starling_library(io module.cpp)
target_link_libraries(
  starling_io
  PUBLIC starling_core
  PRIVATE OpenMP::OpenMP_CXX fmt::fmt ${CMAKE_DL_LIBS})

# The libraries that the formats are built with. The installed package has only their names, so that
# an app which uses no formats needs none of them.
function(starling_io_needs)
  list(TRANSFORM ARGN REPLACE ".+" "$<BUILD_INTERFACE:\\0>")
  target_link_libraries(starling_io PRIVATE ${ARGN})
endfunction()
foreach(name IN ITEMS cfitsio deflate erfa gif jpeg png pugixml tiff wcs z)
  target_link_libraries(starling_io INTERFACE $<INSTALL_INTERFACE:$<LINK_ONLY:${name}>>)
endforeach()

# Those that several folders use.
find_package(JPEG REQUIRED)
find_package(TIFF 4.5 REQUIRED)
find_package(ZLIB REQUIRED)
find_library(STARLING_DEFLATE deflate REQUIRED)
starling_io_needs(JPEG::JPEG TIFF::TIFF ZLIB::ZLIB ${STARLING_DEFLATE} FastFloat::fast_float)

# starling_module(name SOURCE...) builds a library that module_symbol loads on demand.
set(module_folder ${PROJECT_BINARY_DIR}/modules)
target_link_options(starling_io INTERFACE LINKER:--disable-new-dtags)
set(STARLING_MODULE_FOLDER ${module_folder} PARENT_SCOPE)
function(starling_module name)
  set(target starling_${name})
  add_library(${target} MODULE ${ARGN})
  starling_source_options(${target})
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${module_folder})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/core/include
                                               ${PROJECT_SOURCE_DIR}/core/internal
                                               ${PROJECT_SOURCE_DIR}/io/include
                                               ${PROJECT_SOURCE_DIR}/io/internal)
  add_dependencies(starling_io ${target})
  install(TARGETS ${target} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/starling)
endfunction()

add_subdirectory(animation)
add_subdirectory(catalog)
add_subdirectory(dataset)
add_subdirectory(image_read)
add_subdirectory(image_write)
add_subdirectory(matrix)
add_subdirectory(model)
add_subdirectory(particles)
add_subdirectory(plot)
add_subdirectory(table)
add_subdirectory(video)
