#!/usr/bin/env bash
# Cross-builds frit for AArch64 in build/arm, and runs the CPU's C++ tests under qemu-user.
# These variables choose a part:
#   CORES    some of the cores below
#   TESTS    a regular expression for CTest's names, in place of each core's own
#   FILTER   a GoogleTest filter, in place of one that leaves out the slowest tests
set -euo pipefail
cd "$(dirname "$0")/../.."

build=$PWD/build/arm
sysroot=$build/sysroot

# A name, qemu's model, the part number by which LLVM knows the core, and the tests. The cores share
# out all but those of generated code.
cores=(
  "plain cortex-a72 0xd08 ^(codegen|api)"
  "dotprod neoverse-n1 0xd0c ^(codegen|schedule|fuzz.[01])"
  "i8mm max,sve=off,sme=off,pauth=off 0xd4f ^(codegen|graph|runtime|exit)"
  "sve max,sve256=on,sme=off,pauth=off 0xd40 ^codegen"
)
# Emulated, these take minutes. Their reference sums in long double, which on Arm is software.
slow='OnlineSoftmax.*:Skipping.ZeroTimes*:Memory.ALongSum*:RandomGraphs.Cover*'

# apt keeps the lists and packages for arm64 in a folder of their own, apart from the system's.
make_sysroot() {
  local state=$build/apt llvm
  local options=(-o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State="$state"
    -o Dir::State::status=/dev/null -o Dir::Cache="$state" -o Debug::NoLocking=true)
  rm -rf "$state"
  mkdir -p "$state"/{lists/partial,archives/partial,root/usr/lib}
  # One source without arm64 fails the update, though the others may hold all that is needed.
  apt-get "${options[@]}" --quiet update || true
  llvm=$(apt-cache "${options[@]}" search --names-only '^llvm-(19|2[0-2])-dev$' | sort | tail -n 1)
  : "${llvm:?apt offers no LLVM 19 to 22 for arm64}"
  apt-get "${options[@]}" --quiet --yes --download-only --no-install-recommends install \
    g++ "${llvm%% *}" libsleef-dev libtbb-dev libfmt-dev nlohmann-json3-dev zlib1g-dev libzstd-dev \
    libcli11-dev libgtest-dev libgmock-dev

  # Clang reaches the C++ headers by lib/gcc/../../include, which Ninja shortens as text.
  ln -s usr/lib usr/include "$state/root"
  for package in "$state"/archives/*.deb; do
    dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C "$state/root"
  done
  # Absolute paths would lead out of the sysroot.
  find "$state/root" -lname '/*' | while read -r link; do
    ln -sfnr "$state/root$(readlink "$link")" "$link"
  done
  sed -i "s|;/usr/lib/|;$sysroot/usr/lib/|g" \
    "$state"/root/usr/lib/llvm-*/lib/cmake/llvm/LLVMExports.cmake
  mv "$state/root" "$sysroot"
  rm -rf "$state"
}

# A test starts itself again through argv[0], which must be something that this machine can run.
write_emulator() {
  cat >"$build/emulate" <<'END'
#!/bin/sh
[ -n "$EMULATED" ] || { export EMULATED="$1" && shift; }
exec qemu-aarch64 -L "$(dirname "$0")/sysroot" -0 "$0" "$EMULATED" "$@"
END
  chmod +x "$build/emulate"
}

# qemu looks for a file in the sysroot first. This one names the core, and claims SVE even where it
# is off, as LLVM may assume from the name. frit must find out for itself what the system allows.
write_cpuinfo() {
  mkdir -p "$sysroot/proc"
  printf 'processor\t: 0\nFeatures\t: fp asimd sve\nCPU implementer\t: 0x41\nCPU part\t: %s\n' \
    "$1" >"$sysroot/proc/cpuinfo"
}

tools/dev/install_packages.sh clang-22 qemu-user
[[ -d $sysroot ]] || make_sysroot
write_emulator
cmake -S . -B "$build" -G Ninja --toolchain cmake/Aarch64.cmake -DCMAKE_SYSROOT="$sysroot" \
  -DCMAKE_CROSSCOMPILING_EMULATOR="$build/emulate" \
  -DCMAKE_BUILD_TYPE=Emulated -DCMAKE_CXX_FLAGS_EMULATED="-O1 -DNDEBUG" \
  -DFRIT_BUILD_EXAMPLES=OFF -DFRIT_BUILD_BENCHMARKS=OFF
cmake --build "$build" --parallel "$(nproc)" \
  --target {graph,schedule,codegen,runtime,api,fuzz,exit}_test

status=0
for core in "${cores[@]}"; do
  read -r name model part tests <<<"$core"
  if [[ " ${CORES:-$name} " == *" $name "* ]]; then
    echo "frit: emulating $name ($model)"
    write_cpuinfo "$part"
    QEMU_CPU=$model GTEST_FILTER=${FILTER:--$slow} ctest --test-dir "$build" --output-on-failure \
      --no-tests=error --parallel "$(nproc)" --tests-regex "${TESTS:-$tests}" \
      --label-exclude cuda || status=1
  fi
done
exit $status
