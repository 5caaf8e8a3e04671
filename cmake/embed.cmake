# starling_embed(target FILE...) lets the target's sources use a text file of the current folder:
#
#     constexpr std::string_view shader =
#     #include "shaders/add.frag.inc"
#         ;
#
# Run as a script, it writes one such raw string literal.
if(CMAKE_SCRIPT_MODE_FILE)
  file(READ ${source} text)
  file(WRITE ${literal} "R\"embedded(${text})embedded\"\n")
  return()
endif()

function(starling_embed target)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/embedded)
  set(literals)
  foreach(name IN LISTS ARGN)
    add_custom_command(
      OUTPUT ${folder}/${name}.inc
      COMMAND ${CMAKE_COMMAND} -Dsource=${CMAKE_CURRENT_SOURCE_DIR}/${name}
              -Dliteral=${folder}/${name}.inc -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
      DEPENDS ${name}
      VERBATIM)
    list(APPEND literals ${folder}/${name}.inc)
  endforeach()
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME owner)
  add_custom_target(${target}_embeds_${owner} DEPENDS ${literals})
  add_dependencies(${target} ${target}_embeds_${owner})
  add_dependencies(starling_embedded ${target}_embeds_${owner})
  target_include_directories(${target} PRIVATE ${folder})
endfunction()

# All the literals, for tools that read the source without building it.
add_custom_target(starling_embedded)
