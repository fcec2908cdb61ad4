#!/usr/bin/env bash
# Installs a build, moves the copy, and builds and runs the examples against it.
# Usage: install.sh BUILD_FOLDER
set -euo pipefail
examples=$(dirname "$0")/../examples
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cmake --install "$1" --prefix "$work/first"
mv "$work/first" "$work/prefix"

expect_output() {
  local output
  output=$("$1" "${@:3}")
  diff <(echo "$output") <(echo "$2")
}

for language in c cpp; do
  cmake -S "$examples/$language" -B "$work/$language" -G Ninja -DCMAKE_PREFIX_PATH="$work/prefix"
  cmake --build "$work/$language"
done
edges=$'.##.\n##..'
expect_output "$work/c/edges" "$edges"
expect_output "$work/cpp/fit_filter" "0.250 0.500 -1.000"

package=$(find "$work/prefix" -name specconv.pc)
read -ra flags < <(PKG_CONFIG_PATH=$(dirname "$package") pkg-config --cflags --libs specconv)
cc -std=c99 -pedantic-errors -Wall -Wextra -Werror "$examples/c/edges.c" "${flags[@]}" -o "$work/edges"
expect_output "$work/edges" "$edges"

# The loader is built with the command.
[[ -e $work/prefix/bin/specconv ]] || exit 0
read -ra flags < <(PKG_CONFIG_PATH=$(dirname "$package") pkg-config --cflags --libs specconv-loader)
cc -std=c99 -pedantic-errors -Wall -Wextra -Werror "$examples/c/run_model.c" "${flags[@]}" -o "$work/run_model"
for program in "$work/run_model" "$work/c/run_model"; do
  expect_output "$program" $'0.7311\n0.7311\n0.7311' /usr/share/libonnx-testdata/data/node/test_sigmoid/model.onnx
done
