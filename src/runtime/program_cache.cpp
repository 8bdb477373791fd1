#include "runtime/program_cache.h"

#include <algorithm>

#include "graph/fail.h"
#include "runtime/dump.h"
#include "runtime/locks.h"
#include "runtime/lru_cache.h"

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

std::vector<int> changed_constants(const CachedProgram& known, const Capture& capture) {
  std::vector<int> changed;
  for (const auto& [place, bits] : known.compiled_in) {
    if (capture.constants()[place]->attributes.bits != bits) {
      changed.push_back(place);
    }
  }
  return changed;
}

Entry build(const Capture& capture, std::vector<int> arguments, const Options& options) {
  std::ranges::sort(arguments);
  CachedProgram built{build_program(capture.to_graph(arguments), options), std::move(arguments)};
  for (int place = 0; place < std::ssize(capture.constants()); ++place) {
    if (!std::ranges::binary_search(built.arguments, place)) {
      built.compiled_in.emplace_back(place, capture.constants()[place]->attributes.bits);
    }
  }
  return std::make_shared<const CachedProgram>(std::move(built));
}

}  // namespace

Entry program_for(const Capture& capture) {
  const Options options = current_options();
  Key key;
  key.add(options.threads);
  key.add(options.fuse);
  capture.add_to(key);

  Entry known = find(key);
  std::vector<int> arguments =
      known ? changed_constants(*known, capture) : capture.varying_constants();
  if (is_debugging(Topic::Cache)) {
    log(!known ? "cache: program miss"
        : arguments.empty()
            ? "cache: program hit"
            : fmt::format("cache: program miss: {} constants become arguments", arguments.size()));
  }
  if (known) {
    if (arguments.empty()) {
      return known;
    }
    arguments.insert(arguments.end(), known->arguments.begin(), known->arguments.end());
  }
  Entry built = build(capture, std::move(arguments), options);
  const auto lock = acquire(Lock::Programs);
  cache().insert(key.bytes(), built);
  return built;
}

}  // namespace frit::runtime
