starling_library(deploy launch/commands.cpp)
target_link_libraries(
  starling_deploy
  PUBLIC starling_app
  PRIVATE fmt::fmt)
