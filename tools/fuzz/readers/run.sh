#!/usr/bin/env bash
# `run.sh SECONDS [READER...] [-FLAG...]` fuzzes each reader for that long on one core, and stops at
# a fault. Flags go to libFuzzer.
# The inputs worth keeping gather in build/fuzz/READER, and one that fails is written beside them.
set -euo pipefail
cd "$(dirname "$0")/../../.."

if [[ ! ${1-} =~ ^[1-9][0-9]*$ ]]; then
  echo "usage: $0 SECONDS [npy | safetensors | gguf | disk_cache | einsum]... [-FLAG]..." >&2
  exit 2
fi
seconds=$1
shift
readers=()
flags=()
for argument; do
  [[ $argument == -* ]] && flags+=("$argument") || readers+=("$argument")
done
((${#readers[@]} > 0)) || readers=(npy safetensors gguf disk_cache einsum)

tools/dev/install_packages.sh clang-22 libclang-rt-22-dev
make build/build.ninja
cmake --build build --target "${readers[@]/#/fuzz_}"

TMPDIR=$(mktemp --directory)
export TMPDIR
trap 'rm -rf "$TMPDIR"' EXIT

for reader in "${readers[@]}"; do
  corpus=build/fuzz/$reader
  mkdir -p "$corpus"
  count=0
  while read -r name seed; do
    if [[ $name == "$reader" ]]; then
      printf %b "$seed" >"$corpus/seed-$((count++))"
    fi
  done <tools/fuzz/readers/seeds.txt
  "build/bin/fuzz_$reader" "$corpus" -artifact_prefix="$corpus-" -max_total_time="$seconds" \
    -timeout=10 -print_funcs=0 "${flags[@]}"
done
