/// Builds kernels by hand, and runs them on each target that the host can run.
#pragma once

#include <functional>
#include <initializer_list>
#include <string>
#include <vector>

#include "codegen/ir/builder.h"
#include "runtime/compile/jit.h"

namespace frit::test {

/// The host, then each level of x86-64 with narrower vectors or fewer instructions.
const std::vector<schedule::Target>& runnable_targets();

using KernelBody = std::function<void(codegen::Builder&)>;

/// Buffer i is argument i, for each i below `kArguments`.
inline constexpr int kArguments = 4;
codegen::Kernel build_kernel(const schedule::Target& target, const KernelBody& body);

class LoadedKernel {
 public:
  LoadedKernel(const schedule::Target& target, const KernelBody& body)
      : code_(runtime::load_kernel(build_kernel(target, body), target)) {}

  void operator()(std::initializer_list<const void*> arguments, int64_t first_task = 0,
                  int64_t end_task = 1) const;

 private:
  runtime::MachineCode code_;
};

/// Memory that ends at a page that cannot be touched.
class GuardedBytes {
 public:
  explicit GuardedBytes(size_t size);
  GuardedBytes(const GuardedBytes&) = delete;
  GuardedBytes& operator=(const GuardedBytes&) = delete;
  ~GuardedBytes();

  uint8_t* begin() const { return end_ - size_; }
  uint8_t* end() const { return end_; }

 private:
  size_t size_;
  size_t mapped_;
  uint8_t* end_ = nullptr;
};

}  // namespace frit::test
