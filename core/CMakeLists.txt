starling_library(core checksum.cpp container.cpp memory.cpp output_file.cpp random.cpp
                 unfinished_files.cpp)
target_link_libraries(starling_core PRIVATE fmt::fmt ${STARLING_XXHASH})
