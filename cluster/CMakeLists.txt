starling_library(
  cluster
  background_thread.cpp
  checkpoint.cpp
  cores.cpp
  failure.cpp
  launcher.cpp
  partition.cpp
  progress.cpp
  session.cpp
  timeline.cpp
  trace.cpp
  transport.cpp
  work_queue.cpp
  world.cpp)
target_link_libraries(
  starling_cluster
  PUBLIC starling_core
  PRIVATE MPI::MPI_CXX OpenMP::OpenMP_CXX Threads::Threads fmt::fmt ${CMAKE_DL_LIBS}
          $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

add_subdirectory(balance)
