find_package(PNG REQUIRED)
find_library(STARLING_CFITSIO cfitsio REQUIRED)

target_sources(
  starling_io
  PRIVATE byte_source.cpp
          deflate.cpp
          fits_codec.cpp
          fits_datasum.cpp
          fits_file.cpp
          fits_image.cpp
          fits_tiles.cpp
          image_reader.cpp
          jpeg_image.cpp
          lzw.cpp
          mapping.cpp
          npy_image.cpp
          picture.cpp
          png_image.cpp
          raster.cpp
          row_converter.cpp
          row_kernels.cpp
          stored_image.cpp
          tiff_blanks.cpp
          tiff_file.cpp
          tiff_image.cpp
          tiff_unpack.cpp
          unpack.cpp)
starling_io_needs(PNG::PNG ${STARLING_CFITSIO} hwy::hwy)
