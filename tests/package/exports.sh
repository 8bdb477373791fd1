#!/usr/bin/env bash
# Fails if the given libfrit exports anything but the public API. A visible symbol of LLVM's, fmt's
# or the standard library's would be mixed up with another copy in the user's process.
set -euo pipefail

symbols=$(nm --dynamic --defined-only --format=just-symbols "$1")
# The mangled names of what lies in namespace frit: functions, methods, type information and vtables.
own='^_Z(N[KRO]*|T[ISV]N)4frit'
layers='(5graph|8schedule|7codegen|7runtime|3api)[0-9]'

if ! grep --quiet '^_ZN4frit7softmax' <<<"$symbols"; then
  echo "$1 does not export frit::softmax"
  exit 1
fi
strays=$(awk -v own="$own" -v layers="$layers" '$0 !~ own || $0 ~ own layers' <<<"$symbols")
if [[ -n $strays ]]; then
  echo "$1 exports symbols that are not in the public API:"
  c++filt <<<"$strays" | sed -n 1,20p
  exit 1
fi
