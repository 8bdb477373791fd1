#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <string>
#include <vector>

#include "codegen/executable.h"
#include "codegen/gpu/cuda/emit.h"
#include "runtime/cuda/context.h"

namespace frit::runtime::cuda {

using codegen::cuda::Pointers;

/// What a kernel may assume of pointers whose addresses, joined by a bitwise or, give `bits`.
inline Pointers pointers_with(uint64_t bits) {
  return bits % 16 == 0 ? Pointers::AlignedTo16 : Pointers::Unaligned;
}

/// The variant that a launch needs if its inputs and outputs start aligned, as they usually do.
Pointers usual_pointers(const codegen::Launch& launch);

/// A kernel's code for one architecture. Each variant is compiled, and loaded on each device, when
/// it is first needed. Threads may share it.
class Kernel {
 public:
  /// It compiles the `first` variant at once.
  Kernel(codegen::Kernel kernel, int architecture, Pointers first);
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  /// Its code is unloaded later, since a launch may still be queued.
  ~Kernel();

  /// A function that may be launched with that much dynamic shared memory. The context is current.
  abi::Handle function(const Context& context, Pointers pointers, int64_t shared_bytes);

  /// Of the first variant.
  size_t bytes() const { return bytes_; }

 private:
  struct Loaded {
    const Context* context = nullptr;
    abi::Handle module = nullptr;
    abi::Handle function = nullptr;
    /// Negative until `function` is set.
    std::atomic<int64_t> most_shared_bytes = -1;
  };

  struct Variant {
    std::string image;
    /// By ordinal.
    std::vector<Loaded> devices = std::vector<Loaded>(count_devices());
  };

  Variant& variant(Pointers pointers) { return variants_[static_cast<size_t>(pointers)]; }
  void compile(Pointers pointers);
  void load(const Context& context, Pointers pointers);

  codegen::Kernel kernel_;
  int architecture_;
  size_t bytes_ = 0;
  std::mutex changing_;
  std::array<Variant, 2> variants_;
};

}  // namespace frit::runtime::cuda
