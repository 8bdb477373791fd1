#!/usr/bin/env bash
# Fails unless the given compiler answers each misuse in refused_types.cc with one static assertion
# of frit's, in a few lines, and with no other error.
set -euo pipefail
cd "$(dirname "$0")"

output=$(LC_ALL=C "$1" -std=c++20 -fsyntax-only -I ../../include refused_types.cc 2>&1 || true)
cases=$(grep --count '// refused$' refused_types.cc)
errors=$(grep --count 'error:' <<<"$output" || true)
assertions=$(grep --count 'error: static.assert.*: frit[ :]' <<<"$output" || true)
lines=$(wc --lines <<<"$output")
if ((errors != cases || assertions != cases || lines > 15 * cases)); then
  echo "$output"
  echo "$cases misuses gave $errors errors in $lines lines, and $assertions are frit's assertions"
  exit 1
fi
