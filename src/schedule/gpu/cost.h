/// The benefit half of the fusion rule, for a GPU.
#pragma once

#include <vector>

#include "schedule/gpu/tensor_cores.h"
#include "schedule/ir/cluster.h"
#include "schedule/ir/dependencies.h"
#include "schedule/target.h"

namespace frit::schedule::gpu {

/// A kernel takes as long as the slowest of four things: its traffic to memory, its traffic to the
/// shared cache, issuing its instructions, and waiting for latencies with as many blocks as fit on
/// a multiprocessor. The constants come from published figures, and none from a measurement.
class CostModel {
 public:
  /// It follows later changes to the sizes of the cluster's tiles.
  CostModel(const Dataflow& flow, const Cluster& cluster, const Gpu& gpu);

  Estimate estimate();
  /// The one that the last estimate was for.
  const Block& block() const { return block_; }

 private:
  struct TileCost {
    /// Counted for each thread.
    double instructions = 0;
    /// In cycles, for a block that has a multiprocessor to itself.
    double latency = 0;
    double flops = 0;
    double cache_bytes = 0;
    double partial_bytes = 0;
  };

  void add_stage(int member, TileCost& cost);
  void add_contraction(int member, TileCost& cost);
  void add_fragments(int member, const CorePanels& panels, TileCost& cost);
  void add_scratch(const Traffic& traffic, double bytes);
  /// What a tile touches of a slot, and how much of that later members fetch again.
  struct Touched {
    double bytes = 0;
    double again = 0;
    /// Moved to and from shared memory instead.
    double shared = 0;
  };
  Touched add_slot(const Traffic& traffic);
  /// Returns the bytes that all the tiles move to and from memory.
  double add_traffic(double tiles, TileCost& tile);
  /// How many blocks a multiprocessor runs at once.
  double resident_blocks() const;
  double cycles(const TileCost& tile, double tiles, double memory_bytes) const;
  const Stage& stage(int member) const;
  DType dtype(int member) const;

  const Dataflow& flow_;
  const Cluster& cluster_;
  const Gpu& gpu_;
  std::vector<Traffic> traffic_;
  Block block_;
  double registers_ = 0;
  /// In a thread's fragments.
  double sums_ = 0;
  // For each member.
  /// How often a thread asks for as many vectors as it keeps under way.
  std::vector<double> rounds_;
  std::vector<std::vector<int64_t>> lengths_;
  std::vector<double> live_scratch_;
};

}  // namespace frit::schedule::gpu
