target_sources(starling_compute PRIVATE driver.cpp microkernel.cpp)

# GCC's first scheduling pass hoists all of a step's loads, for which ARMv7 lacks the registers.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR MATCHES "^arm")
  set_source_files_properties(
    microkernel.cpp TARGET_DIRECTORY starling_compute
    PROPERTIES COMPILE_OPTIONS "-fno-schedule-insns;-frename-registers")
endif()
