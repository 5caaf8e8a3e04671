target_sources(starling_io PRIVATE fits_writer.cpp image_writer.cpp jpeg_writer.cpp kept_header.cpp
                                   mask_deflate.cpp npy_writer.cpp png_writer.cpp tiff_writer.cpp)
