target_sources(starling_io PRIVATE catalog_writer.cpp csv.cpp fits_table.cpp regions.cpp sky_coordinates.cpp)
