#!/usr/bin/env bash
# Usage: gpu.sh [--out FOLDER] [STEP [ARGUMENT...]]
# Builds the CUDA back end for this machine's GPU, and runs one step, or else each in turn:
#   build                only the build, which every other step first brings up to date
#   tests                pytest on tests/cuda
#   memcheck, racecheck  compute-sanitizer on each method
#   benchmark            bench/speed/gpu.py
#   paper                bench/paper/timing.py, for the phasor paper's Table I, or II with --table 2
# Arguments go to the step's program, and logs and tables to FOLDER (build/gpu). A step is stopped
# LIMIT_SECONDS (570; 0 for never) after it began, and keeps the rows that it has measured.
set -euo pipefail
script=$(realpath "${BASH_SOURCE[0]}")
root=${script%/scripts/*}
python=${PYTHON:-python3}
limit_seconds=${LIMIT_SECONDS:-570}
built=$root/build/gpu
out=$built

fail() {
  echo "gpu.sh: $*" >&2
  exit 1
}

usage() {
  sed -n '2,10s/^# //p' "$script" >&2
  exit 2
}

# Some toolkits come with nvcc alone.
check_toolkit() {
  command -v nvcc >/dev/null || fail "nvcc is not on the path; install the CUDA toolkit"
  local library header
  for library in cuBLAS:cublas_v2.h cuFFT:cufft.h; do
    header=${library#*:} library=${library%:*}
    printf '#include <%s>\nint main() {}\n' "$header" >"$built/probe.cpp"
    nvcc "$built/probe.cpp" "-l${library,,}" -o "$built/probe" ||
      fail "nvcc cannot link $library; install its development package"
  done
}

build() {
  local architecture
  architecture=$("$python" -c 'import torch; print(*torch.cuda.get_device_capability(), sep="")') ||
    fail "PyTorch finds no GPU"
  "$python" -m pip install --quiet --no-index --no-deps --no-build-isolation --upgrade \
    --target "$built/site" --config-settings "build-dir=$built/cmake" \
    --config-settings cmake.define.SPECCONV_CUDA=ON \
    --config-settings "cmake.define.CMAKE_CUDA_ARCHITECTURES=$architecture-real" .
}

if [[ ${1:-} == --out ]]; then
  (($# > 1)) || usage
  out=$(realpath --canonicalize-missing "$2")
  shift 2
fi
if (($# == 0)); then
  "$script" --out "$out" build
  status=0
  for step in tests memcheck racecheck benchmark paper; do
    "$script" --out "$out" "$step" || status=1
  done
  exit "$status"
fi

step=$1
shift
tests=("$python" -m pytest -q -p no:cacheprovider tests/cuda)
case $step in
  build) program=(true) ;;
  tests) program=("${tests[@]}") ;;
  memcheck | racecheck)
    command -v compute-sanitizer >/dev/null || fail "compute-sanitizer is not on the path"
    # With PyTorch's cache, many tensors would share one allocation and hide each other's overruns.
    # Libraries make CUDA calls that may fail, to learn what the device has; those are no fault.
    program=(env PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool "$step"
      --report-api-errors no --error-exitcode 1 --kernel-name kns=specconv
      "${tests[@]}" -k 'test_each_method and float32')
    ;;
  benchmark) program=("$python" -m bench.speed.gpu --out "$out") ;;
  paper)
    program=("$python" -m bench.paper.timing --device cuda --out "$out"
      --method stock paper-rectangular paper-phasor fft phasor)
    ;;
  *) usage ;;
esac

cd "$root"
mkdir -p "$built" "$out"
echo "=== $step"
{
  check_toolkit
  build
  left_seconds=$((limit_seconds == 0 ? 0 : limit_seconds > SECONDS ? limit_seconds - SECONDS : 1))
  PYTHONPATH=$built/site PYTHONUNBUFFERED=1 \
    timeout --verbose --kill-after 10 "$left_seconds" "${program[@]}" "$@"
} 2>&1 | tee --append "$out/$step.log"
echo "=== $step passed in $SECONDS s"
