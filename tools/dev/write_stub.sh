#!/usr/bin/env bash
# Writes python/frit/_native.pyi from the module in build/python. Run it after changing the binding.
# The argument is a Python that has nanobind and ruff.
set -euo pipefail
cd "$(dirname "$0")/../.."

python=${1-build/venv/bin/python}
stub=python/frit/_native.pyi
PYTHONPATH=build/python $python -m nanobind.stubgen --quiet --module frit._native --output-file $stub
$python -m ruff check --quiet --select C4,I,UP --fix --unsafe-fixes $stub
$python -m ruff format --quiet $stub
