#!/usr/bin/env bash
# Usage: fuzz.sh [SECONDS [TARGET...]]
# Fuzzes the command's parsers side by side, under ASan and UBSan: ten seconds unless told otherwise.
# Corpora, logs and failing inputs stay in build/sanitize/fuzz.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

seconds=${1:-10}
targets=("${@:2}")
((${#targets[@]} > 0)) || targets=(idx cifar csv image description model onnx stream records npy)
folder=$root/build/sanitize/fuzz

configure sanitize
build sanitize fuzz_parsers
"$venv/bin/python" "$root/tests/fuzz/seeds.py" "$folder"

declare -A processes
for target in "${targets[@]}"; do
  "$root/build/sanitize/tests/fuzz/fuzz_parsers" "--target=$target" -seed=1 -max_len=16384 \
    "-max_total_time=$seconds" -rss_limit_mb=4096 "-artifact_prefix=$folder/$target-" \
    "$folder/$target" >"$folder/$target.log" 2>&1 &
  processes[$target]=$!
done
status=0
for target in "${targets[@]}"; do
  if wait "${processes[$target]}"; then
    echo "$target: $(tail -n 1 "$folder/$target.log")"
  else
    tail -n 60 "$folder/$target.log"
    echo "$target: FAILED"
    status=1
  fi
done
exit "$status"
