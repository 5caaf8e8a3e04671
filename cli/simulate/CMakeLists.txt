target_link_libraries(starling PRIVATE OpenMP::OpenMP_CXX)
target_compile_definitions(starling PRIVATE STARLING_SMPIMAIN="${STARLING_SMPIMAIN}")

# The very objects of the apps, over a runtime whose clock and network are simulated.
if(TARGET starling_simulation)
  add_library(starling_simulated MODULE simulated_main.cpp ../commands.cpp)
  set_source_files_properties(simulated_main.cpp PROPERTIES UNITY_GROUP cli)
  starling_source_options(starling_simulated)
  target_include_directories(starling_simulated PRIVATE ..)
  target_link_libraries(starling_simulated PRIVATE Starling::simulation starling_apps)
  set_target_properties(starling_simulated PROPERTIES LIBRARY_OUTPUT_DIRECTORY
                                                      ${STARLING_MODULE_FOLDER})
  add_dependencies(starling starling_simulated)
  install(TARGETS starling_simulated LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/starling)
endif()
