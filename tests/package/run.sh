#!/usr/bin/env bash
# Gets frit as a user does, and runs the README's example with it outside the checkout.
#
#   run.sh install BUILD_FOLDER   cmake --install, and find_package
#   run.sh fetch URL TAG          FetchContent, which builds frit again
#   run.sh pip WHEEL_OR_URL       pip install, for a $PYTHON that has torch
set -euo pipefail
export FRIT_CACHE_DIR=
checkout=$(realpath "$(dirname "$0")/../..")
cmake=${CMAKE:-cmake}
python=${PYTHON:-$checkout/build/venv/bin/python}
folder=$(mktemp --directory)
trap 'rm -rf "$folder"' EXIT

# Prints the README's first block in the given language.
example() {
  awk -v fence="\`\`\`$1" '$0 == fence { inside = 1; next } inside && /^```$/ { exit } inside' \
    "$checkout/README.md"
}

# The arguments are for CMake.
run_cpp() {
  cd "$folder"
  cp "$checkout/tests/package/CMakeLists.txt" .
  example cpp >example.cpp
  "$cmake" -S . -B build "$@"
  "$cmake" --build build --parallel "$(nproc)"
  # The example prints, so silence is a failure too.
  build/example | grep .
}

run_python() {
  cd "$folder"
  example python >example.py
  cat >>example.py <<'END'

import frit

assert frit.stats().kernels_launched > 0
print(frit.__file__, frit.stats())
END
  PYTHONPATH=$folder/packages FRIT_FALLBACK=0 "$python" example.py | grep -F "$folder/packages"
}

case "${1-}:$#" in
  install:2)
    "$cmake" --install "$2" --prefix "$folder/prefix"
    run_cpp -DCMAKE_PREFIX_PATH="$folder/prefix"
    ;;
  fetch:3)
    run_cpp -DFRIT_REPOSITORY="$2" -DFRIT_TAG="$3"
    ;;
  pip:2)
    "$python" -m pip install --disable-pip-version-check --no-deps --target "$folder/packages" "$2"
    run_python
    ;;
  *)
    echo "usage: $0 install BUILD_FOLDER | fetch URL TAG | pip WHEEL_OR_URL" >&2
    exit 2
    ;;
esac
