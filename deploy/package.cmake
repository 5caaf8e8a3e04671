# The Debian package, which holds all that `cmake --install` does.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME starling)
set(CPACK_PACKAGE_CONTACT "The Starling project")
set(CPACK_PACKAGE_DESCRIPTION
    "Starling counts stars, filters images, multiplies matrices, trains networks and
moves bodies on an MPI cluster, or on one machine. The package also holds the
headers and the CMake package for writing apps of one's own.")
set(CPACK_STRIP_FILES ON)
# A package suits one release, which its version names.
execute_process(COMMAND bash -c ". scripts/sysroot.sh && own_release"
                WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
                OUTPUT_VARIABLE CPACK_DEBIAN_PACKAGE_RELEASE OUTPUT_STRIP_TRAILING_WHITESPACE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

if(MPI_CXX_LIB_NAMES MATCHES mpich)
  set(launcher mpich)
  set(mpi_headers libmpich-dev)
else()
  set(launcher openmpi-bin)
  set(mpi_headers libopenmpi-dev)
endif()

# The libraries' packages are read off the program and its modules. That misses what is started or
# loaded on demand: mpirun and ssh, the plots' font, and OpenGL ES with Mesa's driver for the Mali.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS
    "${launcher}, openssh-client, fonts-dejavu-core, libegl1, libgles2, libegl-mesa0, libgl1-mesa-dri")
# For `starling bench`, on the head alone. The playbook installs these there, and NumPy everywhere.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "python3, python3-numpy, python3-matplotlib, python3-tifffile")
if(STARLING_BUILD_PYTHON)
  set(CPACK_DEBIAN_PACKAGE_PROVIDES python3-starling)
  file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_LIST_DIR}/debian/*)
  string(APPEND CPACK_PACKAGE_DESCRIPTION "\nWith python3-numpy, Python ${STARLING_PYTHON_VERSION} can import starling.")
endif()
# What building an app takes. A node that only runs jobs needs none of it.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS
    "g++, cmake, make, ${mpi_headers}, libhwy-dev, libfmt-dev, libxxhash-dev, libboost-program-options-dev")
string(APPEND CPACK_DEBIAN_PACKAGE_SUGGESTS
       ", libtiff-dev, libpng-dev, libcfitsio-dev, wcslib-dev, liberfa-dev, libpugixml-dev, libgif-dev")
if(TARGET starling_simulated)
  string(APPEND CPACK_DEBIAN_PACKAGE_SUGGESTS ", libsimgrid-dev")
endif()

if(STARLING_ARCHITECTURE)
  set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE ${STARLING_ARCHITECTURE})
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${CMAKE_SYSROOT}/usr/lib/${STARLING_TRIPLET}
                                                  ${CMAKE_SYSROOT}/lib/${STARLING_TRIPLET})
endif()

include(CPack)
