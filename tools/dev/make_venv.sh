#!/usr/bin/env bash
# Makes a virtual environment for the tests in the given folder, or brings it up to date.
set -euo pipefail
cd "$(dirname "$0")/../.."

venv=$1
requirements=tests/python/requirements.txt
install=("$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile)

[[ -x $venv/bin/python ]] || python3 -m venv --clear "$venv"
echo "frit: installing $requirements into $venv" >&2
# The CPU builds are gigabytes smaller, but only some indexes offer them.
mapfile -t cpu_builds < <(sed -nE 's/^torch(vision)?==.*/&+cpu/p' $requirements)
"${install[@]}" "${cpu_builds[@]}" 2>/dev/null || true
"${install[@]}" --requirement $requirements
