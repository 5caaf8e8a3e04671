find_package(pugixml REQUIRED)
find_library(STARLING_ERFA erfa REQUIRED)
find_library(STARLING_WCSLIB wcs REQUIRED)

target_sources(
  starling_io
  PRIVATE avm.cpp
          catalog_writer.cpp
          csv.cpp
          distortion.cpp
          fits_header.cpp
          fits_table.cpp
          glance.cpp
          photometry.cpp
          regions.cpp
          sky_frame.cpp
          wcs.cpp
          wcs_header.cpp
          wcs_keywords.cpp
          wcs_matrix.cpp
          xmp.cpp)
starling_io_needs(pugixml::pugixml ${STARLING_WCSLIB} ${STARLING_ERFA})
