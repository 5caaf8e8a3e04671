# One file for each app declares the peers that are written in C++.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/peers)
file(GLOB peer_lists CONFIGURE_DEPENDS *.cmake)
foreach(peer_list IN LISTS peer_lists)
  include(${peer_list})
endforeach()
