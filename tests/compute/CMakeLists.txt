# The conformance suite. A test program links it and instantiates it for its own devices.
add_library(conformance OBJECT conformance.cpp filter_test.cpp graph_test.cpp gravity_test.cpp matrix_test.cpp
                               network_test.cpp stars_test.cpp)
starling_test_options(conformance)
target_include_directories(conformance PRIVATE ${PROJECT_SOURCE_DIR}/compute)
target_link_libraries(conformance PUBLIC starling_twins)

starling_test_program(compute_test devices_test.cpp gradient_test.cpp planning_test.cpp
                      sharing_test.cpp transformer_test.cpp)
target_include_directories(compute_test PRIVATE ${PROJECT_SOURCE_DIR}/compute)
target_link_libraries(compute_test PRIVATE conformance GTest::gtest_main)
add_test(NAME compute COMMAND compute_test --gtest_brief=1)
