file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
starling_library(gles ${sources})
# EGL and GLES are loaded on demand, so only their headers are needed here.
target_link_libraries(
  starling_gles
  PUBLIC starling_compute
  PRIVATE fmt::fmt ${CMAKE_DL_LIBS})

file(GLOB_RECURSE shaders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.frag *.vert *.glsl)
starling_embed(starling_gles ${shaders})
list(TRANSFORM shaders REPLACE "^(.+)$" "{\"\\1\",\n#include \"\\1.inc\"\n},\n")
list(JOIN shaders "" table)
file(CONFIGURE OUTPUT embedded/shader_files.inc CONTENT "${table}")
