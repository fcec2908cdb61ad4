#!/usr/bin/env bash
# Installs what is missing, builds specconv, and runs every test. Arguments go to CMake, as in
# `./test.sh -DSPECCONV_WERROR=ON`.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/scripts/setup.sh"

if [[ -n ${SPECCONV_TEST_DATA:-} ]]; then
  SPECCONV_TEST_DATA=$(realpath "$SPECCONV_TEST_DATA") # the tests run in other folders
fi
require_packages "${test_packages[@]}"
require_python_environment
require_real_quote
provider=ON
require_onnx_runtime || provider=OFF
configure test -DSPECCONV_PYTHON=ON -DPython_EXECUTABLE="$venv/bin/python" "$(cuda_option)" \
  -DSPECCONV_PROVIDER="$provider" "$@"
build release

cd "$root"
status=0
run_ctest release || status=1
export PYTHONPATH=$root/build/release/python
export SPECCONV_CLI=$root/build/release/specconv
# Tests run side by side, where OpenMP's spinning threads would starve each other.
OMP_WAIT_POLICY=passive on_huge_pages "$venv/bin/python" -m pytest --numprocesses=auto \
  --maxprocesses=4 --dist=loadfile --durations=10 tests/python tests/freestanding || status=1
"$venv/bin/python" -m pytest tests/cuda || status=1
if [[ $provider == OFF ]]; then
  echo "Found no headers of ONNX Runtime, so the provider was neither built nor tested." \
    "Install micromamba, or set SPECCONV_ONNXRUNTIME: see docs/provider.md." >&2
fi
exit "$status"
