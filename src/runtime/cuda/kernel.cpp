#include "runtime/cuda/kernel.h"

#include <chrono>

#include "graph/ir/fail.h"
#include "runtime/cache/disk_cache.h"
#include "runtime/cuda/compiler.h"
#include "runtime/cuda/libraries.h"
#include "runtime/debug/counters.h"

namespace frit::runtime::cuda {

Pointers usual_pointers(const codegen::Launch& launch) {
  uint64_t bits = 0;
  for (const codegen::Binding& binding : launch.arguments) {
    const bool is_known = binding.value_bytes == 0 && binding.byte_offset.is_constant();
    bits |= is_known ? binding.byte_offset.value() : 0;
  }
  return pointers_with(bits);
}

Kernel::Kernel(codegen::Kernel kernel, int architecture, Pointers first)
    : kernel_(std::move(kernel)), architecture_(architecture) {
  compile(first);
  bytes_ = variant(first).image.size();
}

Kernel::~Kernel() {
  for (const Variant& compiled : variants_) {
    for (const Loaded& loaded : compiled.devices) {
      if (loaded.module != nullptr) {
        release_later(*loaded.context,
                      [module = loaded.module] { driver().unload_module(module); });
      }
    }
  }
}

abi::Handle Kernel::function(const Context& context, Pointers pointers, int64_t shared_bytes) {
  Loaded& loaded = variant(pointers).devices[context.ordinal];
  if (loaded.most_shared_bytes.load(std::memory_order_acquire) >= shared_bytes) {
    return loaded.function;
  }
  const std::scoped_lock lock(changing_);
  if (loaded.most_shared_bytes < 0) {
    load(context, pointers);
  }
  if (loaded.most_shared_bytes < shared_bytes) {
    check(driver().set_function_attribute(loaded.function, abi::kDynamicSharedBytes, shared_bytes),
          "give a kernel its shared memory");
    loaded.most_shared_bytes = shared_bytes;
  }
  return loaded.function;
}

void Kernel::compile(Pointers pointers) {
  const std::string source = codegen::cuda::emit_cuda(kernel_, pointers);
  const std::string key =
      fmt::format("{} sm_{}\n{}", build_of(reinterpret_cast<const void*>(nvrtc().compile)),
                  architecture_, source);
  variant(pointers).image = cached_or_compiled(
      kernel_.name, key, [&] { return compile_to_image(source, architecture_); });
}

void Kernel::load(const Context& context, Pointers pointers) {
  if (variant(pointers).image.empty()) {
    const auto start = std::chrono::steady_clock::now();
    compile(pointers);
    counters.compile_nanoseconds +=
        std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
  }
  Loaded& loaded = variant(pointers).devices[context.ordinal];
  loaded.context = &context;
  if (loaded.module == nullptr) {
    abi::Handle module = nullptr;
    check(driver().load_module(&module, variant(pointers).image.data()), "load a kernel");
    loaded.module = module;
  }
  check(driver().find_function(&loaded.function, loaded.module, codegen::cuda::kEntryPoint),
        "load a kernel");
  loaded.most_shared_bytes = 0;
}

}  // namespace frit::runtime::cuda
