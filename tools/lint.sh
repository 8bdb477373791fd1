#!/usr/bin/env bash
# `lint.sh check` checks the format, the lints and the types of all sources, and changes nothing.
# `lint.sh format` formats them in place. Checking needs what `make lint` sets up in build/.
set -euo pipefail
cd "$(dirname "$0")/.."

venv=build/lint-venv
requirements=tools/lint_requirements.txt

install_tools() {
  tools/install_packages.sh clang-format-22 clang-tidy-22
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

check() {
  sources '*.cpp' '*.h' | xargs -0 clang-format-22 --dry-run --Werror
  $venv/bin/ruff format --check
  $venv/bin/ruff check
  sources '*.py' ':!tests' |
    xargs -0 $venv/bin/mypy --strict --python-executable build/venv/bin/python
  # The compile commands may be GCC's, with warning options that Clang does not know.
  sources '*.cpp' | xargs -0 -n 1 -P "$(nproc)" \
    clang-tidy-22 -p build --quiet --extra-arg=-Wno-unknown-warning-option
  echo "clang-format and clang-tidy found nothing"
}

case "${1-}" in
  check | format)
    install_tools
    "$1"
    ;;
  *)
    echo "usage: $0 check|format" >&2
    exit 2
    ;;
esac
