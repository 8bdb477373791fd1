#!/usr/bin/env bash
# Installs the given build folder into a temporary prefix. Then builds and runs the README's first
# C++ block against that prefix, as a project outside the checkout.
set -euo pipefail
here=$(dirname "$0")
cmake=${CMAKE:-cmake}
folder=$(mktemp --directory)
trap 'rm -rf "$folder"' EXIT

"$cmake" --install "$1" --prefix "$folder/prefix"
cp "$here/CMakeLists.txt" "$folder"
awk '/^```cpp$/ { inside = 1; next } inside && /^```$/ { exit } inside' \
  "$here/../../README.md" >"$folder/example.cpp"

cd "$folder"
"$cmake" -S . -B build -DCMAKE_PREFIX_PATH="$folder/prefix"
"$cmake" --build build
# The example prints, so silence is a failure too.
build/example | grep .
