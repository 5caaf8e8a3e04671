find_package(GTest REQUIRED)

function(starling_test_options name)
  starling_compile_options(${name})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name} PRIVATE GTest::gmock OpenMP::OpenMP_CXX hwy::hwy fmt::fmt)
endfunction()

function(starling_test_program name)
  add_executable(${name} ${ARGN})
  starling_test_options(${name})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endfunction()

# Makes every tests/<folder>/*_test.cpp one program, which may include the folder's private headers.
function(starling_folder_tests folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/${folder}/*_test.cpp)
  if(NOT sources)
    return()
  endif()
  starling_test_program(${folder}_test ${sources})
  target_include_directories(${folder}_test PRIVATE ${PROJECT_SOURCE_DIR}/${folder})
  target_link_libraries(${folder}_test PRIVATE ${ARGN} GTest::gtest_main)
  add_test(NAME ${folder} COMMAND ${folder}_test --gtest_brief=1)
endfunction()

starling_folder_tests(core starling_core)
add_subdirectory(compute)
starling_folder_tests(io starling_io)
starling_folder_tests(apps starling_apps starling_io starling_twins)
target_compile_definitions(apps_test PRIVATE SHARED_FOLDER="${PROJECT_SOURCE_DIR}/../shared")
starling_folder_tests(runtime starling_formats)
starling_folder_tests(launch starling_launch)
target_include_directories(launch_test PRIVATE ${PROJECT_SOURCE_DIR})
add_subdirectory(fuzz)
add_subdirectory(gles)
add_subdirectory(npu)

# The tests of cluster/ are one program, which runs alone and as a job of several sizes.
file(GLOB cluster_tests CONFIGURE_DEPENDS cluster/*_test.cpp)
starling_test_program(cluster_test cluster/main.cpp ${cluster_tests})
target_link_libraries(cluster_test PRIVATE starling_runtime starling_twins)
add_test(NAME cluster.alone COMMAND cluster_test --gtest_filter=-Huge.*)

if(NOT MPI_CXX_LIB_NAMES MATCHES mpich)
  list(APPEND MPIEXEC_PREFLAGS --oversubscribe)
endif()

function(starling_cluster_test name ranks filter)
  add_test(NAME cluster.${name}
           COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${ranks} ${MPIEXEC_PREFLAGS}
                   ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:cluster_test>
                   ${MPIEXEC_POSTFLAGS} --gtest_filter=${filter})
  set(permissions OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1)
  set_tests_properties(cluster.${name} PROPERTIES ENVIRONMENT "${permissions}" TIMEOUT 300)
endfunction()

if(CMAKE_CROSSCOMPILING)
  set(rank_counts 2 3)
else()
  set(rank_counts 1 2 3 5 8)
  starling_cluster_test(past_2_gib 2 Huge.*)
endif()
foreach(ranks IN LISTS rank_counts)
  starling_cluster_test(ranks_${ranks} ${ranks} -Huge.*)
endforeach()

# A program of small apps that fail, wait or report on request, for the tests of whole jobs.
starling_test_program(rehearsal cluster/rehearsal.cpp)
target_link_libraries(rehearsal PRIVATE starling_formats)
