# The Debian package, which holds all that `cmake --install` does.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME starling)
set(CPACK_PACKAGE_CONTACT "The Starling project")
set(CPACK_PACKAGE_DESCRIPTION
    "Starling counts stars, filters images, multiplies matrices, trains networks and
moves bodies on an MPI cluster, or on one machine. The package also holds the
headers and the CMake package for writing apps of one's own.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

# The libraries' packages are read off the program and its modules. The plots need a font.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "openmpi-bin, fonts-dejavu-core")
# What building an app takes. A node that only runs jobs needs none of it.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS
    "g++, cmake, libopenmpi-dev, libhwy-dev, libfmt-dev, libxxhash-dev, libboost-program-options-dev")

if(STARLING_ARCHITECTURE)
  set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE ${STARLING_ARCHITECTURE})
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${CMAKE_SYSROOT}/usr/lib/${STARLING_TRIPLET}
                                                  ${CMAKE_SYSROOT}/lib/${STARLING_TRIPLET})
endif()

include(CPack)
