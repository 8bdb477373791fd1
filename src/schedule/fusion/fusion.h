/// Fusion is one rule: two clusters become one if the result, tiled as well as it legally can be,
/// is estimated to be faster than the two. tile_axes.h says what is legal, and cost.h how fast.
#pragma once

#include <vector>

#include "schedule/ir/cluster.h"
#include "schedule/ir/dependencies.h"
#include "schedule/target.h"

namespace frit::schedule {

Cluster single_cluster(const Dataflow& flow, int stage, const Target& target);
/// One for each stage, in order.
std::vector<Cluster> single_clusters(const Dataflow& flow, const Target& target);

/// Puts some new stages before each cluster, as clusters of their own.
void insert_before(Pipeline& pipeline, std::vector<Cluster>& clusters,
                   std::span<const std::vector<int>> stages, const Target& target);

/// Tries producers with their consumers, and stages that read the same data, most bytes first. The
/// clusters are in an order in which they can run, before and after. Returns the merges that it
/// refused.
///
/// Each set of stages in `first` is tried at once, before any pair.
std::vector<Refusal> merge_clusters(const Dataflow& flow, const Target& target,
                                    std::vector<Cluster>& clusters,
                                    std::span<const std::vector<int>> first);

}  // namespace frit::schedule
