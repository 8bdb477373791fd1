#include "runtime/kernel_cache.h"

#include <algorithm>
#include <chrono>
#include <unordered_map>

#include "graph/fail.h"
#include "runtime/counters.h"
#include "runtime/dump.h"
#include "runtime/locks.h"
#include "runtime/lru_cache.h"
#include "runtime/settings.h"
#include "runtime/threads.h"

namespace frit::runtime {
namespace {

/// Several times what a large model needs, in some tens of megabytes of code.
constexpr size_t kMostKernels = 4096;
constexpr size_t kMostKeyBytes = 128 << 20;

/// The key omits the target, since a process compiles for one instruction set.
LruCache<MachineCode>& cache() {
  static auto* const instance = new LruCache<MachineCode>(kMostKernels, kMostKeyBytes);
  return *instance;
}

struct Request {
  std::string_view key;
  const codegen::Kernel* kernel = nullptr;
  MachineCode code = {};
  std::exception_ptr error = nullptr;
};

void compile(Request& request, const schedule::Target& target) {
  const codegen::Kernel& kernel = *request.kernel;
  const auto start = std::chrono::steady_clock::now();
  request.code = load_kernel(kernel, target);
  ++counters.kernels_compiled;
  announce_to_perf(request.code, kernel.name);
  if (is_debugging(Topic::Cache)) {
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    log(fmt::format("cache: compiled {} to {} bytes in {:.1f} ms", kernel.name, request.code.bytes,
                    time.count()));
  }
  const auto lock = acquire(Lock::Kernels);
  cache().insert(request.key, request.code);
}

void compile_all(std::vector<Request*> requests, const schedule::Target& target) {
  for (const Request* request : requests) {
    Dump(request->kernel->name).kernel(*request->kernel, target);
  }
  // The longest go first, so that the threads end together.
  std::ranges::sort(requests, std::greater(), [](const Request* one) { return one->key.size(); });
  std::atomic<size_t> next = 0;
  run_on_threads(std::min(static_cast<int>(requests.size()), target.threads), [&] {
    for (size_t index = next++; index < requests.size(); index = next++) {
      try {
        compile(*requests[index], target);
      } catch (...) {
        requests[index]->error = std::current_exception();
      }
    }
  });
  for (const Request* request : requests) {
    if (request->error) {
      std::rethrow_exception(request->error);
    }
  }
}

}  // namespace

std::vector<MachineCode> load_kernels(std::span<const codegen::Launch> launches,
                                      const schedule::Target& target) {
  std::unordered_map<std::string, Request> distinct;
  std::vector<const Request*> request_of;
  std::vector<Request*> missing;
  for (const codegen::Launch& launch : launches) {
    const auto [entry, is_new] = distinct.try_emplace(codegen::structural_key(launch.kernel));
    Request& request = entry->second;
    request_of.push_back(&request);
    if (is_new) {
      const auto lock = acquire(Lock::Kernels);
      request = {entry->first, &launch.kernel, cache().find(entry->first)};
      if (request.code.function == nullptr) {
        missing.push_back(&request);
      }
    }
  }
  if (is_debugging(Topic::Cache)) {
    log(fmt::format("cache: {} launches use {} kernels, of which {} are new", launches.size(),
                    distinct.size(), missing.size()));
  }
  compile_all(std::move(missing), target);

  std::vector<MachineCode> code;
  code.reserve(launches.size());
  for (const Request* request : request_of) {
    code.push_back(request->code);
  }
  return code;
}

}  // namespace frit::runtime
