#!/usr/bin/env bash
# Installs what is missing, builds specconv, and trains LeNet-5 on Fashion-MNIST. Arguments go to
# `specconv train`, so `./run.sh --data DIR` trains on other images. The model goes in
# lenet5.safetensors or, if that exists, lenet5-2.safetensors and so on. --resume and --force mean
# the last of those.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/scripts/setup.sh"

data=(--data /usr/share/datasets/fashion-mnist)
last=$root/lenet5.safetensors
next=$last
for ((number = 2; ; number++)); do
  [[ -e $next ]] || break
  last=$next
  next=$root/lenet5-$number.safetensors
done

out=(--out "$next")
for argument in "$@"; do
  case $argument in
    --data | --data=*) data=() ;;
    --out | --out=*) out=() ;;
    --resume | --force) out=(${out[0]:+--out "$last"}) ;;
  esac
done

require_packages "${build_packages[@]}" ${data[0]:+dataset-fashion-mnist}
# Standard output is the command's own, for --json.
configure release >&2
build release specconv_cli >&2
exec "$root/build/release/specconv" train "${data[@]}" "${out[@]}" "$@"
