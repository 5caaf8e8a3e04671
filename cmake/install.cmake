# Installs the program, and the library for apps as the CMake package Starling.
include(CMakePackageConfigHelpers)

if(STARLING_BUILD_PROGRAM)
  install(TARGETS starling)

  # The program writes these itself, under the emulator if it was cross-built.
  foreach(form_and_path IN ITEMS "man;${CMAKE_INSTALL_MANDIR}/man1;starling.1"
                                 "bash;${CMAKE_INSTALL_DATADIR}/bash-completion/completions;starling")
    list(POP_FRONT form_and_path form folder name)
    set(file ${PROJECT_BINARY_DIR}/manual/${name})
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/manual)
    install(CODE "set(emulator [[${CMAKE_CROSSCOMPILING_EMULATOR}]])
      execute_process(COMMAND \${emulator} [[$<TARGET_FILE:starling>]] manual ${form}
                      OUTPUT_FILE [[${file}]] COMMAND_ERROR_IS_FATAL ANY)")
    install(FILES ${file} DESTINATION ${folder})
  endforeach()
endif()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Starling)
install(
  TARGETS starling_runtime starling_cluster starling_gles starling_npu starling_compute starling_core
  EXPORT StarlingTargets
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(STARLING_FILE_FORMATS)
  install(TARGETS starling_formats starling_io EXPORT StarlingTargets)
endif()
install(EXPORT StarlingTargets NAMESPACE Starling:: DESTINATION ${package_folder})
if(TARGET starling_simulation)
  install(TARGETS starling_simulation starling_simulated_cluster EXPORT StarlingSimulation)
  install(EXPORT StarlingSimulation NAMESPACE Starling:: DESTINATION ${package_folder})
  install(FILES cmake/simulated.map DESTINATION ${package_folder})
endif()
file(GLOB public_headers ${PROJECT_SOURCE_DIR}/*/include/starling)
install(DIRECTORY ${public_headers} TYPE INCLUDE)

configure_package_config_file(cmake/StarlingConfig.cmake.in StarlingConfig.cmake
                              INSTALL_DESTINATION ${package_folder})
write_basic_package_version_file(StarlingConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/StarlingApps.cmake ${PROJECT_BINARY_DIR}/StarlingConfig.cmake
              ${PROJECT_BINARY_DIR}/StarlingConfigVersion.cmake DESTINATION ${package_folder})

install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/starling RENAME copyright)
install(DIRECTORY docs/ examples DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/starling
        REGEX "/examples/CMakeLists.txt$" EXCLUDE)
