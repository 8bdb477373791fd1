#!/usr/bin/env bash
# `lint.sh check` checks the format, the lints and the types of all sources, and changes nothing.
# `lint.sh tidy PATH...` runs only clang-tidy, on some files or folders.
# `lint.sh format` formats all in place. Checking needs what `make lint` sets up in build/.
set -euo pipefail
cd "$(dirname "$0")/../.."

venv=build/lint-venv
requirements=tools/dev/lint_requirements.txt

install_tools() {
  tools/dev/install_packages.sh clang-format-22 clang-tidy-22
  if ! cmp --silent $requirements $venv/requirements.txt; then
    python3 -m venv --clear $venv
    $venv/bin/pip install --quiet --disable-pip-version-check --requirement $requirements
    cp $requirements $venv/requirements.txt
  fi
}

sources() {
  git ls-files -z --cached --others --exclude-standard -- "$@"
}

format() {
  sources '*.cpp' '*.h' | xargs -0 clang-format-22 -i
  $venv/bin/ruff check --select I --fix --quiet
  $venv/bin/ruff format
}

# The compile commands may be GCC's, with precompiled headers and warning options that Clang does
# not know. Without those headers, a file that forgets an include fails here too.
tidy() {
  mkdir -p build/tidy
  sed -E 's/( -Xclang)? -include(-pch)?( -Xclang)? [^ ]*cmake_pch[^ ]*//g' \
    build/compile_commands.json >build/tidy/compile_commands.json
  sources "$@" | grep -z '\.cpp$' | xargs -0 -n 1 -P "$(nproc)" \
    clang-tidy-22 -p build/tidy --quiet --extra-arg=-Wno-unknown-warning-option
}

check() {
  sources '*.cpp' '*.h' | xargs -0 clang-format-22 --dry-run --Werror
  $venv/bin/ruff format --check
  $venv/bin/ruff check
  sources '*.py' ':!tests' |
    xargs -0 $venv/bin/mypy --strict --python-executable build/venv/bin/python
  tidy
  echo "clang-format and clang-tidy found nothing"
}

case "${1-}" in
  check | tidy | format)
    install_tools
    "$@"
    ;;
  *)
    echo "usage: $0 check | tidy [PATH...] | format" >&2
    exit 2
    ;;
esac
