# shellcheck shell=bash
# What run.sh, test.sh and CI share: packages, the Python environment and builds. Source it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=${XDG_CACHE_HOME:-$HOME/.cache}/specconv/venv
oldest_venv=$venv-oldest

# shellcheck disable=SC2034  # for the scripts that source this one
{
  build_packages=(g++ cmake ninja-build libcli11-dev libfmt-dev nlohmann-json3-dev zlib1g-dev
    pkg-config libpng-dev libjpeg-dev libtiff-dev libwebp-dev libgif-dev libprotozero-dev libstb-dev
    libutf8proc-dev)
  test_packages=("${build_packages[@]}" dataset-fashion-mnist libgtest-dev libonnx-testdata
    dpkg-dev file libssl-dev openssl python3-dev python3-venv valgrind)
}

# Installs those of these Debian packages that are missing, or says how to.
require_packages() {
  if ! command -v dpkg-query >/dev/null || ! command -v apt-get >/dev/null; then
    echo "There is no apt here. If a step fails, install this system's equivalents of: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)); then
    as_root=(sudo -n)
    if ! sudo -n true 2>/dev/null; then
      echo "Some packages are missing. Install them, then run this again:" >&2
      echo "  sudo apt-get update && sudo apt-get install ${missing[*]}" >&2
      return 1
    fi
  fi
  echo "Installing ${missing[*]}" >&2
  # One unreachable source fails the update, though the others may have all that is needed.
  "${as_root[@]}" apt-get update -qq >&2 || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# fill_environment FOLDER [REQUIREMENT...]: with scripts/requirements.txt, and any others.
fill_environment() {
  local folder=$1
  shift
  # Modules are compiled as they are first imported. If that were not kept, each test that starts
  # Python would spend ten seconds on PyTorch.
  unset PYTHONDONTWRITEBYTECODE
  if ! "$folder/bin/python" -m pip --version >/dev/null 2>&1; then
    echo "Making a Python environment in $folder (about 6 GB, most of it PyTorch)" >&2
    python3 -m venv --clear "$folder"
  fi
  "$folder/bin/python" -m pip install --quiet --no-compile --disable-pip-version-check \
    --requirement "$root/scripts/requirements.txt" "$@" >&2
}

require_python_environment() {
  fill_environment "$venv"
}

# For tests/enclave, a quote from real SGX hardware. It is in dcap-qvl's source distribution, which
# pip would not download without building it.
require_real_quote() {
  local folder=${venv%/venv}/dcap-qvl-0.7.0
  [[ ! -d $folder ]] || return 0
  rm -rf "$folder.partial"
  "$venv/bin/unearth" --no-binary --download "$folder.partial" dcap-qvl==0.7.0 >/dev/null &&
    mv "$folder.partial" "$folder"
}

# The oldest PyTorch that pyproject.toml accepts. Its torchvision is named to spare pip a search.
require_oldest_environment() {
  fill_environment "$oldest_venv" torch==2.9.0 torchvision==0.24.0
}

# Exports SPECCONV_ONNXRUNTIME, a folder with ONNX Runtime's headers and library, or fails. Unless
# that is set, it holds the oldest version that the provider takes, from conda-forge.
require_onnx_runtime() {
  [[ -z ${SPECCONV_ONNXRUNTIME:-} ]] || return 0
  local folder=${venv%/*}/onnxruntime installer
  if [[ ! -e $folder/lib/libonnxruntime.so ]]; then
    installer=$(command -v micromamba || command -v mamba || command -v conda) || return
    "$installer" create --quiet --yes --prefix "$folder" --override-channels \
      --channel conda-forge 'onnxruntime-cpp=1.24.2=*cpu' >&2 || return
  fi
  export SPECCONV_ONNXRUNTIME=$folder
}

# CMake's option for the CUDA back end: on wherever it can be compiled.
cuda_option() {
  if command -v nvcc >/dev/null; then echo -DSPECCONV_CUDA=ON; else echo -DSPECCONV_CUDA=OFF; fi
}

# configure PRESET [CMAKE OPTION...]
configure() {
  cmake -S "$root" --log-level=WARNING --preset "$@"
}

# Runs a command that allocates much, such as a compiler or PyTorch, with fewer page faults.
on_huge_pages() {
  GLIBC_TUNABLES=glibc.malloc.hugetlb=1 "$@"
}

# build FOLDER [TARGET...]
build() {
  local folder=$1
  shift
  on_huge_pages cmake --build "$root/build/$folder" \
    --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "${@:-all}"
}

# run_ctest FOLDER [CTEST OPTION...]
run_ctest() {
  ctest --test-dir "$root/build/$1" --output-on-failure --no-tests=error \
    --parallel "${CTEST_PARALLEL_LEVEL:-$(nproc)}" "${@:2}"
}
