#include "frit/runtime.h"

#include "api/tensor/handle.h"
#include "runtime/cache/kernel_cache.h"
#include "runtime/cache/program_cache.h"
#include "runtime/cuda/memory.h"
#include "runtime/debug/counters.h"
#include "runtime/debug/timing.h"
#include "runtime/eager/eval.h"
#include "runtime/exec/threads.h"
#include "runtime/memory/pool.h"
#include "runtime/memory/stack_memory.h"
#include "runtime/support/settings.h"

namespace frit {
namespace {

std::pmr::vector<graph::Node*> peek_all(std::span<const Tensor> tensors,
                                        std::pmr::memory_resource* memory) {
  std::pmr::vector<graph::Node*> nodes(memory);
  nodes.reserve(tensors.size());
  for (const Tensor& tensor : tensors) {
    nodes.push_back(&api::peek(tensor));
  }
  return nodes;
}

}  // namespace

void eval(std::span<const Tensor> tensors) {
  runtime::StackMemory<256> memory;
  runtime::evaluate(peek_all(tensors, &memory), "eval");
}

std::string explain(std::span<const Tensor> tensors) {
  return runtime::explain(peek_all(tensors, std::pmr::new_delete_resource()));
}

Stats stats() {
  using runtime::counters;
  return {.kernels_compiled = counters.kernels_compiled,
          .kernels_launched = counters.kernels_launched,
          .compile_seconds = static_cast<double>(counters.compile_nanoseconds) * 1e-9,
          .arena_bytes = counters.arena_bytes,
          .arena_lower_bound = counters.arena_lower_bound,
          .collectives = counters.collectives,
          .collective_bytes = counters.collective_bytes};
}

bool shows_times() { return runtime::is_debugging(runtime::Topic::Time); }

void show_fallback_time(const std::string& op, const std::string& source, double seconds) {
  runtime::show_fallback_time(op, source, seconds * 1e9);
}

void set_num_threads(int threads) { runtime::set_threads(threads); }

int num_threads() { return runtime::current_options().threads; }

void set_fusion(bool enabled) { runtime::set_fuse(enabled); }

bool fusion_enabled() { return runtime::current_options().fuse; }

void set_deterministic(bool enabled) { runtime::set_deterministic(enabled); }

void set_tf32(bool enabled) { runtime::set_tf32(enabled); }

void set_reduce_overhead(bool enabled) { runtime::set_reduce_overhead(enabled); }

bool is_deterministic() { return runtime::current_options().is_deterministic; }

void set_parallel_for(ParallelFor parallel_for) {
  runtime::replace_parallel_for(std::move(parallel_for));
}

void release_cached_memory() {
  runtime::forget_programs();
  runtime::release_unused_kernels();
  runtime::release_pool();
  runtime::cuda::release_pools();
}

}  // namespace frit
