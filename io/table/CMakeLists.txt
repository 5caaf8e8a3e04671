find_package(ZLIB REQUIRED)
target_sources(starling_io PRIVATE cells.cpp layout.cpp table.cpp text_stream.cpp)
target_link_libraries(starling_io PRIVATE ZLIB::ZLIB $<BUILD_INTERFACE:FastFloat::fast_float>)
