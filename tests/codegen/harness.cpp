#include "harness.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "codegen/cpu/llvm/compile.h"
#include "graph/ir/fail.h"

namespace frit::test {
namespace {

size_t page_bytes() { return sysconf(_SC_PAGESIZE); }

}  // namespace

const std::vector<schedule::Target>& runnable_targets() {
  static const std::vector<schedule::Target> targets = [] {
    std::vector found{codegen::cpu::describe_target("")};
    for (const char* name : {"x86-64-v3", "x86-64-v2", "x86-64"}) {
      const schedule::Target target = codegen::cpu::describe_target(name);
      if (codegen::cpu::host_can_run(target)) {
        found.push_back(target);
      }
    }
    return found;
  }();
  return targets;
}

codegen::Kernel build_kernel(const schedule::Target& target, const KernelBody& body) {
  codegen::Builder builder(target);
  for (int argument = 0; argument < kArguments; ++argument) {
    builder.declare_buffer({.argument = argument});
  }
  body(builder);
  return std::move(builder).finish("test");
}

void LoadedKernel::operator()(std::initializer_list<const void*> arguments, int64_t first_task,
                              int64_t end_task) const {
  std::array<void*, kArguments> pointers{};
  std::ranges::transform(arguments, pointers.begin(),
                         [](const void* pointer) { return const_cast<void*>(pointer); });
  std::array<int64_t, 64> scratch{};
  code_.function(pointers.data(), scratch.data(), first_task, end_task);
}

GuardedBytes::GuardedBytes(size_t size)
    : size_(size), mapped_((size / page_bytes() + 2) * page_bytes()) {
  void* mapping =
      mmap(nullptr, mapped_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  expect(mapping != MAP_FAILED, "test memory can be mapped");
  end_ = static_cast<uint8_t*>(mapping) + mapped_ - page_bytes();
  expect(mprotect(end_, page_bytes(), PROT_NONE) == 0, "test memory can be guarded");
}

GuardedBytes::~GuardedBytes() { munmap(end_ + page_bytes() - mapped_, mapped_); }

}  // namespace frit::test
