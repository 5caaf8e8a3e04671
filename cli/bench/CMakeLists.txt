# `starling bench` is a Python package, which the program finds relative to itself.

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/python)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/bench ${PROJECT_BINARY_DIR}/python/bench SYMBOLIC)

set(package ${CMAKE_INSTALL_DATADIR}/starling/python/bench)
install(FILES ${PROJECT_SOURCE_DIR}/bench/__init__.py DESTINATION ${package})
install(
  DIRECTORY ${PROJECT_SOURCE_DIR}/bench/sweep ${PROJECT_SOURCE_DIR}/bench/peers
  DESTINATION ${package}
  FILES_MATCHING
  REGEX "\\.(py|toml|css)$"
  PATTERN __pycache__ EXCLUDE)
