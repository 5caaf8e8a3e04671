find_package(GTest REQUIRED)

# Test programs are compiled lightly: what they time is nothing, and what they test is optimised.
function(starling_test_program name)
  add_executable(${name} ${ARGN})
  starling_compile_options(${name})
  target_compile_options(${name} PRIVATE -O1)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name} PRIVATE GTest::gmock OpenMP::OpenMP_CXX hwy::hwy fmt::fmt)
endfunction()

# Makes every tests/<folder>/*_test.cpp one program, which may include the folder's private headers.
function(starling_folder_tests folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*_test.cpp)
  if(NOT sources)
    return()
  endif()
  starling_test_program(${folder}_test ${sources})
  target_include_directories(${folder}_test PRIVATE ${PROJECT_SOURCE_DIR}/${folder})
  target_link_libraries(${folder}_test PRIVATE ${ARGN} GTest::gtest_main)
  add_test(NAME ${folder} COMMAND ${folder}_test --gtest_brief=1)
endfunction()

starling_folder_tests(core starling_core)
starling_folder_tests(compute starling_compute)
starling_folder_tests(io starling_io)
starling_folder_tests(apps starling_apps starling_io)
