/// The benefit half of the fusion rule: a rough model of the time that a tiled cluster takes.
#pragma once

#include <vector>

#include "schedule/ir/cluster.h"
#include "schedule/ir/dependencies.h"
#include "schedule/target.h"

namespace frit::schedule::cpu {

/// Adds up each tile's arithmetic, the bytes that it moves to and from slots, and what it reads
/// again from whichever cache its working set fits. Halos and repeated stages count each time they
/// run.
class CostModel {
 public:
  /// It follows later changes to the sizes of the cluster's tiles.
  CostModel(const Dataflow& flow, const Cluster& cluster, const Target& target, int threads);
  Estimate estimate();

 private:
  struct TileCost {
    double cycles = 0;
    double bytes = 0;
    double flops = 0;
    /// Read or written again while it is in cache.
    double reused_bytes = 0;
    double partial_bytes = 0;
    /// Cycles that all the tiles together spend on bringing small weights into the cache.
    double first_reads = 0;

    void add(const TileCost& other, double share) {
      cycles += other.cycles * share;
      bytes += other.bytes * share;
      flops += other.flops * share;
      first_reads += other.first_reads;
      reused_bytes += other.reused_bytes * share;
    }
  };

  void add_stage(int member, TileCost& cost);
  void add_contraction(int member, TileCost& cost);
  void add_partials(int member, TileCost& cost) const;
  void add_traffic(const Traffic& traffic, TileCost& cost);
  double points(int member, AxisSet axes) const;
  const Stage& stage(int member) const;

  const Dataflow& flow_;
  const Cluster& cluster_;
  const Target& target_;
  int threads_;
  double scratch_budget_;
  std::vector<Traffic> traffic_;
  // For each member.
  std::vector<bool> may_pack_ahead_;
  std::vector<std::vector<int64_t>> lengths_;
  std::vector<double> live_scratch_;
  std::vector<double> live_bytes_;
};

}  // namespace frit::schedule::cpu
