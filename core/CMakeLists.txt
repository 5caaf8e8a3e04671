starling_library(core checksum.cpp memory.cpp output_file.cpp random.cpp)
target_link_libraries(starling_core PRIVATE fmt::fmt ${STARLING_XXHASH})
