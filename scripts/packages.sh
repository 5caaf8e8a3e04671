# shellcheck shell=bash disable=SC2034
# The Debian packages that Starling needs, by purpose, and the installing of those that are missing.
# A test checks that every header, library and Python module in use comes from one of them.

# What the source is built and run with. A cross build unpacks the same list for its own architecture.
LIBRARIES=(
  mpi-default-dev mpi-default-bin libhwy-dev libfmt-dev libfast-float-dev libxxhash-dev
  libboost-program-options-dev nlohmann-json3-dev libmicrohttpd-dev libpcre2-dev
  libtiff-dev libjpeg-dev libpng-dev libdeflate-dev zlib1g-dev libcfitsio-dev wcslib-dev
  liberfa-dev libpugixml-dev libgif-dev libhdf5-dev libcairo2-dev fonts-dejavu-core libonnx-dev libprotobuf-dev
  libavformat-dev libavcodec-dev libswscale-dev libswresample-dev
  libegl-dev libgles-dev libtomlplusplus-dev libyaml-cpp-dev
)
# What only a build for this machine uses: SimGrid, Mesa, and what `launch` starts.
NATIVE=(libsimgrid-dev libegl-mesa0 libgl1-mesa-dri openssh-client)
# What `starling bench` imports. The demo does without.
SWEEP=(python3-{numpy,matplotlib,tifffile})
# What the Python package is built and run with.
BINDINGS=(pybind11-dev python3-dev python3-numpy)
COMPILER=(g++)
BUILD_TOOLS=(cmake ninja-build pkgconf ccache)

TEST_LIBRARIES=(libgtest-dev libgmock-dev)
PYTHON_PEERS=(python3-{numpy,scipy,astropy,tifffile,opencv,pil,sep,h5py,onnx})
PYTEST=(python3-{pytest,pytest-xdist,hypothesis,matplotlib} ffmpeg libonnx-testdata "${PYTHON_PEERS[@]}")
PACKAGE=(dpkg-dev file "${BINDINGS[@]}")
# The Mali-400's compiler is an ARM library, which a small ARM program drives.
MALI=(qemu-user gcc-arm-linux-gnueabihf libc6-dev-armhf-cross)
# Every system has this library, so the tests take it as the other one beside the default.
MPICH=(mpich libmpich-dev)
TEST=(
  "${TEST_LIBRARIES[@]}" "${PYTEST[@]}" "${PACKAGE[@]}" "${MALI[@]}" "${MPICH[@]}"
  git libtiff-tools dataset-fashion-mnist chromium man-db curl
  python3-{mpi4py,mypy,ipykernel,venv}
)
FUZZ=(libclang-rt-dev)

ROOTS=(mmdebstrap debian-archive-keyring uidmap rsync)
DEPLOY=(ansible-core openssh-client)
CLUSTER=("${DEPLOY[@]}" mmdebstrap iproute2 uidmap binutils debian-archive-keyring)

BENCH_LIBRARIES=(libopenblas-dev libscalapack-mpi-dev libopencv-{core,imgproc}-dev)
BENCH=(
  "${BENCH_LIBRARIES[@]}" "${PYTHON_PEERS[@]}" "${MALI[@]}" "${CLUSTER[@]}"
  "${BINDINGS[@]}" python3-{mpi4py,matplotlib,pip} source-extractor libtiff-tools
  dataset-fashion-mnist ffmpeg time
)
# The cycle counter is a plugin for qemu. What it times beside Starling goes into the armhf sysroot.
CYCLES=(qemu-user g++ binutils)
ARM_PEERS=(
  libopenblas-dev libopencv-{core,imgproc}-dev libxnnpack-dev libpthreadpool-dev source-extractor
  openssl p7zip-full
)
# These are unpacked from Debian unstable, which has them for 64-bit machines.
LLAMA_CPP=(llama.cpp-tools llama.cpp-tools-extra libggml0-backend-rpc)
# The peers that Debian lacks come from conda-forge.
BENCH_CONDA=(python=3.12 numpy pytorch-cpu torchvision rebound safetensors onnxscript onnxruntime)

# mypy reads the types of the peers that have them.
LINT=(clang-format shellcheck flake8 mypy "${PYTHON_PEERS[@]}" python3-mpi4py)

# Some systems lack these, and then do without `starling simulate` or a test.
OPTIONAL=(libsimgrid-dev chromium)

is_offered() {
  [[ $(apt-cache madison "$1" 2>/dev/null) ]]
}

missing_packages() {
  local package installed
  installed=$(dpkg-query --show --showformat='${db:Status-Status} ${Package}\n')
  for package; do
    [[ $'\n'$installed$'\n' != *$'\n'"installed $package"$'\n'* ]] || continue
    [[ " ${OPTIONAL[*]} " == *" $package "* ]] && ! is_offered "$package" || echo "$package"
  done | sort -u
}

install_packages() {
  if ! command -v apt-get >/dev/null; then
    note "This system has no apt. It needs its own versions of these Debian packages: $*"
    return
  fi
  local missing apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300)
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null ||
      fail "packages are missing and there is no sudo; as root, run: apt-get install ${missing[*]}"
    apt=(sudo "${apt[@]}")
  fi
  note "Installing ${missing[*]}"
  # One stale source fails the update, while the others may well hold all that is needed.
  "${apt[@]}" update >&2 || note "Some package lists could not be updated"
  mapfile -t missing < <(missing_packages "$@")
  "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >&2 ||
    fail "apt-get could not install: ${missing[*]}"
}
