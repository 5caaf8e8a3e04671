file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/simulated_main.cpp$")
# The folders are too small to be worth a unit each.
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP cli)
add_executable(starling ${sources})
starling_source_options(starling)
target_include_directories(starling PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(starling PRIVATE starling_apps starling_launch starling_io fmt::fmt)
set_target_properties(starling PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

file(RELATIVE_PATH modules ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/starling)
# The modules are found relative to the program, so the tree may be moved. One run path serves both
# trees: CMake would otherwise pad it with an empty entry, which stands for the current folder.
set_target_properties(
  starling
  PROPERTIES INSTALL_RPATH "$ORIGIN/${modules};$ORIGIN/modules"
             INSTALL_RPATH_USE_LINK_PATH ON
             BUILD_WITH_INSTALL_RPATH ON)
file(RELATIVE_PATH python ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_DATADIR}/starling/python)
target_compile_definitions(starling PRIVATE STARLING_VERSION="${PROJECT_VERSION}"
                           STARLING_INSTALLED_MODULES="${modules}" STARLING_INSTALLED_PYTHON="${python}")

set(boards nanopi-m1-plus raspberry-pi-3 raspberry-pi-4 raspberry-pi-5)
list(TRANSFORM boards REPLACE ".+" "simulate/boards/\\0.toml")
starling_embed(starling ${boards} simulate/costs.toml)
install(FILES ${boards} DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/starling/examples/boards)

add_subdirectory(bench)
add_subdirectory(simulate)
