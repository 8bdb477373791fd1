#!/usr/bin/env bash
# Installs whichever of frit's Debian or Ubuntu packages are missing, and otherwise does nothing.
# Packages named as arguments are installed too.
set -euo pipefail

packages=(
  g++ cmake ninja-build ccache lld
  libsleef-dev libtbb-dev libfmt-dev nlohmann-json3-dev
  zlib1g-dev libzstd-dev # LLVM's archives need these, and its package does not say so.
  libcli11-dev libpcre2-dev libutf8proc-dev libgtest-dev libgmock-dev libbenchmark-dev
  python3-dev python3-venv
  "$@"
)
llvm_packages=(llvm-22-dev llvm-21-dev llvm-20-dev llvm-19-dev)

is_installed() {
  [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2>/dev/null) == installed* ]]
}

is_available() {
  apt-cache show "$1" &>/dev/null
}

# Prints the newest LLVM package that passes the given test.
newest_llvm() {
  for package in "${llvm_packages[@]}"; do
    if "$1" "$package"; then
      echo "$package"
      return
    fi
  done
  return 1
}

apt_get() {
  local command=(env DEBIAN_FRONTEND=noninteractive apt-get --quiet --yes "$@")
  if ((EUID == 0)); then
    "${command[@]}"
  elif command -v sudo >/dev/null; then
    sudo "${command[@]}"
  else
    echo "frit: installing packages needs root, and there is no sudo. Run $0 as root." >&2
    exit 1
  fi
}

if ! command -v apt-get >/dev/null; then
  echo "frit: packages are installed automatically on Debian and Ubuntu only. Here, install" \
    "your system's equivalents of: ${llvm_packages[0]} (19 or later) ${packages[*]}" >&2
  exit 0
fi

missing=()
for package in "${packages[@]}"; do
  is_installed "$package" || missing+=("$package")
done
llvm=$(newest_llvm is_installed) || true
if [[ -n $llvm && ${#missing[@]} -eq 0 ]]; then
  exit 0
fi

echo "frit: installing missing packages" >&2
# One unreachable source fails the update, though the others may hold all that is needed.
apt_get update || true
if [[ -z $llvm ]]; then
  if ! llvm=$(newest_llvm is_available); then
    echo "frit: apt offers none of ${llvm_packages[*]}. Use Debian 12, Ubuntu 24.04 or later," \
      "or add an apt source that has LLVM 19 or later." >&2
    exit 1
  fi
  missing+=("$llvm")
fi
apt_get install --no-install-recommends "${missing[@]}"
