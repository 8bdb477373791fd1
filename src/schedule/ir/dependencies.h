/// What each stage reads and writes. Both the legality and the gain of a fusion come from these.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "schedule/ir/pipeline.h"

namespace frit::schedule {

struct Dependency {
  enum class Kind : uint8_t {
    Indexed,      ///< At an address that moves by a fixed stride along each axis.
    WholeBuffer,  ///< At addresses that may lie anywhere in the value, as a gather's do.
    Ordering,     ///< Overwrites the value, so it waits for its readers. No bytes move.
  };
  /// The stride of an axis along which the address moves unevenly.
  static constexpr int64_t kIrregular = INT64_MAX;
  struct Axis {
    int id = 0;
    Dim extent = 0;
    Dim stride = 0;
  };

  Kind kind = Kind::Indexed;
  int value = kAbsent;
  bool writes = false;
  Dim offset = 0;
  /// The axes that it varies with, by rising size of stride.
  std::vector<Axis> axes = {};
  /// How many elements the irregular part of the address can range over.
  Dim irregular_reach = 1;
  int64_t element_bytes = 0;
  Dim value_bytes = 0;

  bool reads() const { return !writes && kind != Kind::Ordering; }
  /// The (extent, stride) pairs with contiguous axes merged, which equal accesses share.
  std::vector<std::pair<Dim, Dim>> canonical_form() const;
  double bytes() const;
};

/// The memory that an access typically touches, as separate stretches.
struct Footprint {
  double bytes = 0;
  double stretches = 1;
};
/// `lengths` says how far each axis of the stage runs.
Footprint footprint_of(const Dependency& dependency, std::span<const int64_t> lengths);

/// An access of `value` by `stage`.
Dependency access_at(const Pipeline& pipeline, const LoopNest& stage, int value,
                     const Index& address);

/// The reads, each once, then the write, then the value that it overwrites, if any.
std::vector<Dependency> dependencies_of(const Pipeline& pipeline, const Stage& stage);

struct Sample;
/// A small one, a middling one and a large one.
inline constexpr size_t kSamples = 3;

/// The dependencies of a whole pipeline, and the tables that are read along with them. It comes
/// from `Pipeline::flow`.
struct Dataflow {
  explicit Dataflow(const Pipeline& of);
  /// For a Sample: those of `exact`, as numbers.
  Dataflow(const Pipeline& of, const Dataflow& exact, graph::Scale scale);
  const Dependency& write_of(int stage) const;
  /// The stages that must run before this one.
  std::vector<int> predecessors(int stage) const;

  const Pipeline& pipeline;
  /// For each stage.
  std::vector<std::vector<Dependency>> dependencies;
  std::vector<int> positions;
  /// For each value.
  std::vector<std::vector<int>> readers;
  /// The first of the values that, one after another, occupy the same memory as this one.
  std::vector<int> storage;
  std::vector<bool> is_replaced;
  /// None unless some extent is symbolic.
  std::vector<std::shared_ptr<const Sample>> samples;
};

/// A symbolic pipeline as a cost model sees it at one scale. Extents and dependencies are numbers,
/// but the steps of its stages are left as they were.
struct Sample {
  Sample(const Dataflow& exact, graph::Scale at);
  Sample(const Sample&) = delete;
  Sample& operator=(const Sample&) = delete;
  int64_t extent(const Dim& exact) const;

  graph::Scale scale;
  Pipeline pipeline;
  Dataflow flow;
};

/// Such as "reads v3 at 0 + [512x1, 64x1024] (128 KiB)".
std::string to_string(const Dependency& dependency);
std::string format_bytes(double bytes);

}  // namespace frit::schedule
