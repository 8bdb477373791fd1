#include "runtime/cache/automatic_dynamic.h"

#include <algorithm>
#include <optional>

#include "graph/ir/fail.h"
#include "graph/ir/shape.h"
#include "runtime/cache/lru_cache.h"
#include "runtime/cache/shape_erased_key.h"
#include "runtime/cache/size_pattern.h"
#include "runtime/debug/dump.h"
#include "runtime/support/locks.h"

namespace frit::runtime {
namespace {

/// Two sightings fit any line, and it takes a third to test it.
constexpr size_t kSightingsToMakeDynamic = 3;
constexpr size_t kMostFamilies = 1024;
constexpr size_t kMostKeyBytes = 32 << 20;

struct Family {
  /// The different sizes that it has been compiled for.
  std::vector<Sighting> sightings;
  std::optional<SizePattern> pattern;
  /// Until there is a pattern it has no program, and only notes which constants have changed.
  CachedProgram cached;
};
using FamilyRef = std::shared_ptr<const Family>;

LruCache<FamilyRef>& families() {
  static auto* const instance = new LruCache<FamilyRef>(kMostFamilies, kMostKeyBytes);
  return *instance;
}

FamilyRef find(const Key& key) {
  const auto lock = acquire(Lock::Programs);
  return families().find(key.bytes());
}

/// Replaces the sizes in the order in which `Capture::add_to` gives them.
graph::Graph with_sizes(graph::Graph graph, const SizePattern& pattern) {
  auto next = pattern.sizes().begin() + 1;
  for (graph::Instruction& instruction : graph.instructions) {
    std::ranges::generate(instruction.shape, [&] { return *next++; });
    for (int axis = 0; axis < instruction.shape.rank() && instruction.op == graph::Op::Buffer;
         ++axis) {
      SymbolicStrides& strides = graph.inputs[instruction.attributes.bits].strides;
      strides[axis] = instruction.shape[axis] == 1
                          ? graph::symbolic_row_major_strides(instruction.shape)[axis]
                          : *next++;
    }
    std::ranges::generate(instruction.attributes.offsets, [&] { return *next++; });
  }
  expect(next == pattern.sizes().end(), "a graph has the sizes that its key erased");
  for (graph::Output& output : graph.outputs) {
    output.strides = graph::symbolic_row_major_strides(graph[output.instruction].shape);
  }
  graph.symbols = pattern.symbols();
  return graph;
}

Family widened(const Family* known, const Capture& capture, std::span<const int64_t> sizes,
               const Options& options) {
  Family family{.cached = {capture, known != nullptr ? &known->cached : nullptr}};
  if (known != nullptr) {
    family.sightings = known->sightings;
  }
  Sighting sighting(sizes.begin(), sizes.end());
  if (std::ranges::count(family.sightings, sighting) == 0) {
    family.sightings.push_back(std::move(sighting));
  }
  if (family.sightings.size() >= kSightingsToMakeDynamic) {
    const SizePattern& pattern = family.pattern.emplace(family.sightings);
    if (is_debugging(Topic::Cache)) {
      log(fmt::format("cache: program miss: {} sizes and {} constants become arguments",
                      pattern.symbols().size(), family.cached.arguments.size()));
    }
    family.cached.program =
        build_program(with_sizes(capture.to_graph(family.cached.arguments), pattern), options);
  }
  return family;
}

}  // namespace

std::shared_ptr<const CachedProgram> dynamic_program_for(const Capture& capture,
                                                         const Options& options,
                                                         std::pmr::vector<int64_t>& sizes) {
  ShapeErasedKey erased;
  describe(capture, options, erased);
  FamilyRef family = find(erased.key());
  if (family && family->pattern && family->pattern->solve(erased.sizes(), sizes) &&
      family->cached.has_constants_of(capture)) {
    if (is_debugging(Topic::Cache)) {
      log("cache: program hit, with sizes as arguments");
    }
    return {family, &family->cached};
  }
  family = std::make_shared<const Family>(widened(family.get(), capture, erased.sizes(), options));
  {
    const auto lock = acquire(Lock::Programs);
    families().insert(erased.key().bytes(), family);
  }
  if (!family->pattern) {
    return nullptr;
  }
  expect(family->pattern->solve(erased.sizes(), sizes), "a pattern fits its sightings");
  return {family, &family->cached};
}

void forget_families() {
  const auto lock = acquire(Lock::Programs);
  families().clear();
}

}  // namespace frit::runtime
