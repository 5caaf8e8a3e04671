file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
starling_test_program(gles_test ${sources})
target_include_directories(gles_test PRIVATE ${PROJECT_SOURCE_DIR}/gles)
target_link_libraries(gles_test PRIVATE conformance starling_gles GTest::gtest_main)
add_test(NAME gles COMMAND gles_test --gtest_brief=1)
# Mesa would otherwise give a later version, which accepts more than the Mali does.
set_tests_properties(gles PROPERTIES ENVIRONMENT MESA_GLES_VERSION_OVERRIDE=2.0)
if(CMAKE_CROSSCOMPILING)
  set_tests_properties(gles PROPERTIES DISABLED ON)
endif()

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/mali/CMakeLists.txt)
  add_subdirectory(mali)
endif()
