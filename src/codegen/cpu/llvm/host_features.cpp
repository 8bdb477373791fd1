#include "codegen/cpu/llvm/host_features.h"

#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/Triple.h>
#include <sys/auxv.h>

#include <array>

namespace frit::codegen::cpu {
namespace {

/// Where Linux tells of an extension in the auxiliary vector. Older headers lack some of the bits.
struct Capability {
  const char* feature;
  int word;
  int bit;
};

/// The extensions of AArch64 that a kernel may come to use. LLVM's own list of the host's features
/// lacks most of them, and may leave out one that is absent, so that the core's name decides.
constexpr auto kArmCapabilities = std::to_array<Capability>({
    {"fullfp16", AT_HWCAP, 10},
    {"rdm", AT_HWCAP, 12},
    {"complxnum", AT_HWCAP, 14},
    {"sha3", AT_HWCAP, 17},
    {"dotprod", AT_HWCAP, 20},
    {"sve", AT_HWCAP, 22},
    {"fp16fml", AT_HWCAP, 23},
    {"sve2", AT_HWCAP2, 1},
    {"fptoint", AT_HWCAP2, 8},
    {"i8mm", AT_HWCAP2, 13},
    {"bf16", AT_HWCAP2, 14},
    {"cssc", AT_HWCAP2, 34},
    {"mops", AT_HWCAP2, 43},
});

}  // namespace

llvm::StringMap<bool> host_features() {
  if (!llvm::Triple(llvm::sys::getProcessTriple()).isAArch64()) {
    return llvm::sys::getHostCPUFeatures();
  }
  llvm::StringMap<bool> features;
  for (const auto& [feature, word, bit] : kArmCapabilities) {
    features[feature] = (getauxval(word) >> bit & 1) != 0;
  }
  return features;
}

}  // namespace frit::codegen::cpu
