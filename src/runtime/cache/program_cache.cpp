#include "runtime/cache/program_cache.h"

#include "graph/ir/fail.h"
#include "runtime/cache/automatic_dynamic.h"
#include "runtime/cache/lru_cache.h"
#include "runtime/debug/dump.h"
#include "runtime/support/locks.h"

namespace frit::runtime {
namespace {

using Entry = std::shared_ptr<const CachedProgram>;

/// A program that is forgotten is only scheduled again, as long as its kernels are still cached.
constexpr size_t kMostPrograms = 1024;
constexpr size_t kMostKeyBytes = 32 << 20;

LruCache<Entry>& cache() {
  static auto* const instance = new LruCache<Entry>(kMostPrograms, kMostKeyBytes);
  return *instance;
}

Entry find(const Key& key) {
  const auto lock = acquire(Lock::Programs);
  return cache().find(key.bytes());
}

}  // namespace

Entry program_for(const Capture& capture, std::pmr::vector<int64_t>& sizes) {
  const Options options = current_options(capture.device());
  Key key;
  describe(capture, options, key);
  Entry known = find(key);
  if (known && known->has_constants_of(capture)) {
    if (is_debugging(Topic::Cache)) {
      log("cache: program hit");
    }
    return known;
  }
  if (Entry dynamic = known ? nullptr : dynamic_program_for(capture, options, sizes)) {
    return dynamic;
  }
  auto built = std::make_shared<CachedProgram>(capture, known.get());
  if (is_debugging(Topic::Cache)) {
    log(known ? fmt::format("cache: program miss: {} constants become arguments",
                            built->arguments.size() - known->arguments.size())
              : "cache: program miss");
  }
  built->program = build_program(capture.to_graph(built->arguments), options);
  const auto lock = acquire(Lock::Programs);
  cache().insert(key.bytes(), built);
  return built;
}

void forget_programs() {
  forget_families();
  const auto lock = acquire(Lock::Programs);
  cache().clear();
}

}  // namespace frit::runtime
