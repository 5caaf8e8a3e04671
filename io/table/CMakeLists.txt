target_sources(starling_io PRIVATE cells.cpp layout.cpp table.cpp text_stream.cpp)
