#include "runtime/cache/kernel_cache.h"

#include <algorithm>
#include <chrono>
#include <unordered_map>

#include "graph/ir/fail.h"
#include "runtime/cache/lru_cache.h"
#include "runtime/cuda/kernel.h"
#include "runtime/debug/dump.h"
#include "runtime/exec/threads.h"
#include "runtime/support/locks.h"
#include "runtime/support/settings.h"

namespace frit::runtime {
namespace {

/// Several times what a large model needs, in some tens of megabytes of code.
constexpr size_t kMostKernels = 4096;
constexpr size_t kMostKeyBytes = 128 << 20;
/// How long an interrupt or a `fork` waits. Threads idle for about half a kernel after each round.
constexpr std::chrono::milliseconds kRound{500};

LruCache<MachineCode>& cache() {
  static auto* const instance = new LruCache<MachineCode>(kMostKernels, kMostKeyBytes);
  return *instance;
}

/// A process compiles for one CPU, but its GPUs may differ.
std::string key_of(const codegen::Kernel& kernel, const schedule::Target& target) {
  return fmt::format("{} {}", target.name(), codegen::structural_key(kernel));
}

struct Request {
  std::string_view key;
  const codegen::Launch* launch = nullptr;
  MachineCode code = {};

  bool has_code() const { return code.function != nullptr || code.on_gpu; }
};

void compile(Request& request, const schedule::Target& target) {
  const codegen::Kernel& kernel = request.launch->kernel;
  if (target.gpu) {
    request.code.on_gpu = std::make_shared<cuda::Kernel>(kernel, target.gpu->architecture,
                                                         cuda::usual_pointers(*request.launch));
    request.code.bytes = request.code.on_gpu->bytes();
  } else {
    request.code = load_kernel(kernel, target);
    announce_to_perf(request.code, kernel.name);
  }
  const auto lock = acquire(Lock::Kernels);
  cache().insert(request.key, request.code);
}

void dump_all(std::span<Request* const> requests, const schedule::Target& target) {
  const ForkDelay delay;
  for (const Request* request : requests) {
    Dump(request->launch->kernel.name).kernel(request->launch->kernel, target);
  }
}

/// Compiles the first request, and as many others as can start in time.
void compile_for_a_round(std::span<Request* const> requests, const schedule::Target& target) {
  const ForkDelay delay;
  const auto end = std::chrono::steady_clock::now() + kRound;
  for_each_index(requests.size(), target.threads, [&](size_t index) {
    if (index == 0 || std::chrono::steady_clock::now() < end) {
      compile(*requests[index], target);
    }
  });
}

void compile_all(std::vector<Request*> requests, const schedule::Target& target,
                 const Interrupt& interrupt) {
  dump_all(requests, target);
  // The longest go first, so that the threads end together.
  std::ranges::sort(requests, std::greater(), [](const Request* one) { return one->key.size(); });
  while (!requests.empty()) {
    if (interrupt) {
      interrupt();
    }
    compile_for_a_round(requests, target);
    std::erase_if(requests, std::mem_fn(&Request::has_code));
  }
}

}  // namespace

std::vector<MachineCode> load_kernels(std::span<const codegen::Launch> launches,
                                      const schedule::Target& target, const Interrupt& interrupt) {
  std::unordered_map<std::string, Request> distinct;
  std::vector<const Request*> request_of;
  std::vector<Request*> missing;
  for (const codegen::Launch& launch : launches) {
    if (launch.product) {
      request_of.push_back(nullptr);
      continue;
    }
    const auto [entry, is_new] = distinct.try_emplace(key_of(launch.kernel, target));
    Request& request = entry->second;
    request_of.push_back(&request);
    if (is_new) {
      const auto lock = acquire(Lock::Kernels);
      request = {entry->first, &launch, cache().find(entry->first)};
      if (!request.has_code()) {
        missing.push_back(&request);
      }
    }
  }
  if (is_debugging(Topic::Cache)) {
    log(fmt::format("cache: {} launches use {} kernels, of which {} are new", launches.size(),
                    distinct.size(), missing.size()));
  }
  compile_all(std::move(missing), target, interrupt);

  std::vector<MachineCode> code;
  code.reserve(launches.size());
  for (const Request* request : request_of) {
    code.push_back(request == nullptr ? MachineCode() : request->code);
  }
  return code;
}

void release_unused_kernels() {
  const auto lock = acquire(Lock::Kernels);
  cache().erase_if([](const MachineCode& code) {
    return code.mapping.use_count() + code.on_gpu.use_count() == 1;
  });
}

}  // namespace frit::runtime
