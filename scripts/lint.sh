#!/usr/bin/env bash
# Usage: lint.sh style           clang-format, shellcheck, ruff and mypy
#        lint.sh tidy [FILE...]  clang-tidy, which takes minutes for all files
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
cd "$root"

style() {
  local status=0
  git ls-files -z '*.c' '*.h' '*.cpp' '*.hpp' '*.cu' |
    xargs -0 clang-format --dry-run --Werror || status=1
  git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck --external-sources || status=1
  "$venv/bin/ruff" check . || status=1
  "$venv/bin/ruff" format --check . || status=1
  "$venv/bin/mypy" || status=1
  return "$status"
}

tidy() {
  local provider=ON
  require_onnx_runtime || provider=OFF
  configure clang -B "$root/build/tidy" "$(cuda_option)" -DSPECCONV_PYTHON=ON \
    -DPython_EXECUTABLE="$venv/bin/python" -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON \
    -DSPECCONV_PROVIDER="$provider"
  on_huge_pages "$venv/bin/python" scripts/tidy.py build/tidy "$@"
}

case ${1:-} in
  style | tidy) "$@" ;;
  *) sed -n '2,3s/^# //p' "$0" >&2 && exit 2 ;;
esac
