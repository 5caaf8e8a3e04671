# shellcheck shell=bash disable=SC2034
# Configuring and building, by the names of the presets in CMakePresets.json.

declare -A TRIPLETS=([armhf]=arm-linux-gnueabihf [arm64]=aarch64-linux-gnu)

# What the largest files take to compile, with room to spare.
MEGABYTES_A_JOB=900

# An option of `configure` and `build`. The demo does without the Python package.
WITH_PYTHON=-DSTARLING_BUILD_PYTHON=ON

folder_of() {
  if [[ $1 == release ]]; then echo build; else echo "build-$1"; fi
}

available_megabytes() {
  local free limit
  free=$(awk '/^MemAvailable:/ { print int($2 / 1024) }' /proc/meminfo)
  # A container sees the whole host's memory, but may use only its own share.
  limit=$(cat /sys/fs/cgroup/memory.max 2>/dev/null) || true
  [[ $limit =~ ^[0-9]+$ ]] && ((limit >> 20 < free)) && free=$((limit >> 20))
  echo "$free"
}

# One job for each core, as far as the memory goes.
job_count() {
  local cores jobs
  cores=$(OMP_NUM_THREADS='' nproc)
  jobs=$(($(available_megabytes) / MEGABYTES_A_JOB))
  echo "${CMAKE_BUILD_PARALLEL_LEVEL:-$((jobs < 1 ? 1 : jobs < cores ? jobs : cores))}"
}

# prepare PRESET PACKAGE...: installs what building that preset takes, and the other packages.
prepare() {
  local preset=$1
  shift
  [[ $preset != mpich ]] || set -- "$@" "${MPICH[@]}"
  if [[ ! -v TRIPLETS[$preset] ]]; then
    install_packages "${COMPILER[@]}" "${BUILD_TOOLS[@]}" "${LIBRARIES[@]}" "${NATIVE[@]}" "$@"
  else
    install_packages "g++-${TRIPLETS[$preset]}" "${BUILD_TOOLS[@]}" "$@"
    make_sysroot "$preset" "${TRIPLETS[$preset]}" "${LIBRARIES[@]}" "${TEST_LIBRARIES[@]}" \
      "${BINDINGS[@]}" libgomp1
  fi
}

# With paths taken relative to the checkout, a clone in another folder hits the same cache.
use_ccache() {
  command -v ccache >/dev/null || return 0
  export CMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER:-ccache}
  export CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1
  # The first spares a run of the preprocessor, and the others allow a precompiled header.
  export CCACHE_DEPEND=1 CCACHE_PCH_EXTSUM=1
  export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
}

# configure PRESET program|tests|peers|everything [CMAKE_OPTION...]
configure() {
  local preset=$1 tests=OFF peers=OFF python=OFF cache
  [[ $2 == tests || $2 == everything ]] && tests=ON
  [[ $2 == peers || $2 == everything ]] && peers=ON
  [[ $2 == everything ]] && python=ON
  local options=("-DSTARLING_BUILD_TESTS=$tests" "-DSTARLING_BUILD_BENCH=$peers")
  options+=("-DSTARLING_BUILD_PYTHON=$python" "${@:3}")
  [[ -n ${STARLING_WERROR:-} ]] && options+=("-DSTARLING_WERROR=$STARLING_WERROR")
  # CMake refuses a folder that another generator made, or that has been moved.
  cache=$(folder_of "$preset")/CMakeCache.txt
  grep -qsxF CMAKE_GENERATOR:INTERNAL=Ninja "$cache" &&
    grep -qxF "CMAKE_HOME_DIRECTORY:INTERNAL=$PWD" "$cache" || options+=(--fresh)
  use_ccache
  note "Configuring $(folder_of "$preset")/"
  cmake --preset "$preset" "${options[@]}" >/dev/null
}

# build PRESET program|tests|peers. Standard output is kept for the results of what runs next.
build() {
  configure "$@"
  cmake --build --preset "$1" --parallel "$(job_count)" >&2
}
