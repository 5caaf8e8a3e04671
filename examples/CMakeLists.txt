# Each example is a project of its own. Building it here too keeps it linted and up to date.
add_subdirectory(pi)
starling_source_options(pi)
