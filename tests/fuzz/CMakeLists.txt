add_library(fuzz_harnesses OBJECT parsers.cpp fuzzer.cpp)
starling_test_options(fuzz_harnesses)
target_include_directories(fuzz_harnesses PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(fuzz_harnesses PUBLIC starling_apps starling_io starling_deploy starling_gles
                                            starling_npu)

starling_test_program(fuzz_replay replay.cpp)
target_link_libraries(fuzz_replay PRIVATE fuzz_harnesses)

if(CMAKE_CXX_FLAGS MATCHES fuzzer-no-link)
  starling_test_program(fuzzer)
  target_link_libraries(fuzzer PRIVATE fuzz_harnesses)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
