# What sees MPI's types, and so is compiled once more for SimGrid.
set(over_mpi session.cpp transport.cpp work_queue.cpp world.cpp)
# What a simulated rank does without. It is a unit of its own, so that the linker can leave it out.
set(on_real_nodes ${over_mpi} background_thread.cpp clock.cpp cores.cpp crowding_watch.cpp desk.cpp
                  failure.cpp guest.cpp mpi_library.cpp settling.cpp transport_threads.cpp)
set_source_files_properties(${on_real_nodes} PROPERTIES UNITY_GROUP runtime)

starling_library(cluster ${on_real_nodes} balance.cpp events.cpp launcher.cpp partition.cpp
                 progress.cpp spread.cpp tally.cpp timeline.cpp trace.cpp)
target_link_libraries(
  starling_cluster
  PUBLIC starling_core
  PRIVATE MPI::MPI_CXX OpenMP::OpenMP_CXX Threads::Threads fmt::fmt ${CMAKE_DL_LIBS})

# Linked whole and ahead of starling_cluster, these objects take the place of its own.
if(TARGET PkgConfig::SimGrid)
  add_library(
    starling_simulated_cluster STATIC
    ${over_mpi} simulation/board.cpp simulation/clock.cpp simulation/desk.cpp simulation/disk.cpp
    simulation/memory.cpp simulation/shared_code.cpp simulation/transport.cpp)
  starling_source_options(starling_simulated_cluster)
  target_compile_definitions(starling_simulated_cluster PRIVATE STARLING_SIMULATED)
  target_include_directories(starling_simulated_cluster PRIVATE . include internal)
  target_include_directories(starling_simulated_cluster SYSTEM PRIVATE ${SimGrid_INCLUDEDIR}/smpi)
  target_link_libraries(starling_simulated_cluster
                        PRIVATE starling_core $<BUILD_INTERFACE:PkgConfig::SimGrid> OpenMP::OpenMP_CXX fmt::fmt
                                ${CMAKE_DL_LIBS})

  add_library(starling_simulation INTERFACE)
  target_link_libraries(
    starling_simulation
    INTERFACE $<LINK_LIBRARY:WHOLE_ARCHIVE,$<TARGET_NAME:starling_simulated_cluster>>
              $<BUILD_INTERFACE:PkgConfig::SimGrid> $<INSTALL_INTERFACE:simgrid>)
  set(installed_cmake $<INSTALL_PREFIX>/${CMAKE_INSTALL_LIBDIR}/cmake/Starling)
  target_link_options(
    starling_simulation INTERFACE LINKER:--wrap=fstat64,--as-needed,--no-undefined,-Bsymbolic
    $<BUILD_INTERFACE:LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/simulated.map>
    $<INSTALL_INTERFACE:LINKER:--version-script=${installed_cmake}/simulated.map>)
  set_target_properties(starling_simulation PROPERTIES EXPORT_NAME simulation)
  add_library(Starling::simulation ALIAS starling_simulation)
endif()
