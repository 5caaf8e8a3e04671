target_sources(starling_io PRIVATE market.cpp npy.cpp reader.cpp writer.cpp)
