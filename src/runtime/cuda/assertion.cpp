#include "runtime/cuda/assertion.h"

#include <array>
#include <map>

#include "codegen/executable.h"
#include "runtime/cuda/compiler.h"
#include "runtime/support/locks.h"

namespace frit::runtime::cuda {
namespace {

static_assert(offsetof(codegen::CheckReport, failed) == 0);

constexpr const char* kSource = R"(
extern "C" __global__ void check(const char* reports, long long count, long long stride) {
  for (long long each = 0; each < count; ++each) {
    if (*(const long long*)(reports + each * stride) != 0) {
      __assertfail("an index or a value is out of range: run without the CUDA graph to see which",
                   "frit", 0, "a replay", 1);
    }
  }
}
)";

}  // namespace

abi::Handle assertion_kernel(const Context& context) {
  auto lock = acquire(Lock::Kernels);
  static auto* const kernels = new std::map<int, abi::Handle>;
  abi::Handle& known = (*kernels)[context.ordinal];
  if (known == nullptr) {
    lock.unlock();
    const std::string image = compile_to_image(kSource, context.gpu.architecture);
    abi::Handle module = nullptr;
    abi::Handle function = nullptr;
    check(driver().load_module(&module, image.data()), "load a kernel");
    check(driver().find_function(&function, module, "check"), "load a kernel");
    lock.lock();
    known = function;
  }
  return known;
}

void assert_checks(abi::Handle kernel, abi::Address reports, int64_t count, abi::Handle stream) {
  int64_t stride = sizeof(codegen::CheckReport);
  std::array<void*, 3> parameters{&reports, &count, &stride};
  check(driver().launch(kernel, 1, 1, 1, 1, 1, 1, 0, stream, parameters.data(), nullptr),
        "launch a kernel");
}

}  // namespace frit::runtime::cuda
