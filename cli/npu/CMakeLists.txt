target_sources(starling PRIVATE commands.cpp devices_command.cpp gemm_command.cpp gemm_trial.cpp
                                map_command.cpp)
# The apps bring the library of io/ with them, and only this file uses its headers.
set_source_files_properties(map_command.cpp TARGET_DIRECTORY starling
                            PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/io/include)
