/// All that the shared passes know of the difference between a CPU and a GPU.
#pragma once

#include <span>

#include "schedule/schedule.h"

namespace frit::schedule {

struct Backend {
  std::span<const Pass> passes;

  /// For any nest but a contraction.
  Loops (*choose_loops)(const LoopNest& nest, const AddressOf& address_of, const Index& destination,
                        const Target& target);
  /// Swaps a contraction's operands if that costs less. `wanted` is the axis along which its
  /// readers would like the result to be contiguous, or kAbsent.
  void (*choose_sides)(const Pipeline& pipeline, Stage& stage, int wanted, const Target& target);
  /// Sets a contraction's loops, and how it meets its operands.
  void (*plan_contraction)(const Pipeline& pipeline, Stage& stage, const Target& target);
  /// Sets the sizes of a cluster's tiles, and its estimate.
  void (*choose_tiles)(const Dataflow& flow, Cluster& cluster, const Target& target);
  /// Whether the softmax with this maximum, of static extents, is worth making online.
  bool (*has_long_rows)(const Pipeline& pipeline, const Stage& maximum, const Target& target);

  /// In the bodies of one kernel.
  int most_steps;
  /// A tile may be read with a stride, keep its halo through a contraction, and end early.
  bool has_flexible_tiles;
  /// Scratch is memory behind a cache: it may outgrow the cache, and is best walked in order.
  bool has_cached_scratch;
  bool has_slow_subnormals;
  /// An online softmax may round its weights to 16 bits before the maximum is known, as a GPU's
  /// attention kernels all do. They are then other roundings of the same precision.
  bool rescales_rounded_weights;
  /// A padded copy costs less than testing the edges in each of many overlapping windows.
  bool copies_padding;
  /// A contraction can write its result straight into a permuted output.
  bool permutes_products;
};

const Backend& backend_of(const Target& target);

}  // namespace frit::schedule
