#pragma once

#include <set>
#include <span>
#include <utility>
#include <vector>

#include "schedule/ir/cluster.h"
#include "schedule/ir/dependencies.h"

namespace frit::schedule {

/// The dependencies between groups of stages. It stays acyclic, and in order, as groups are merged.
/// A group is named by one of its stages.
class ClusterGraph {
 public:
  /// Each cluster is a group, named by its first stage.
  ClusterGraph(const Dataflow& flow, const std::vector<Cluster>& clusters);

  int group_of(int stage);
  /// The two groups and all that must run between them, in order. Empty if those are too many to
  /// find.
  std::vector<int> span_of(int a, int b) const;
  /// The same for several groups.
  std::vector<int> span_of(std::span<const int> groups) const;
  /// A group, and its place in the order.
  using Move = std::pair<int, int>;
  /// Where merging what `span_of` gave would put those groups, and the others that it moves.
  std::vector<Move> moves_for(const std::vector<int>& span) const;
  /// The merged group keeps the name of the first.
  void merge(const std::vector<int>& span, std::span<const Move> moves);
  /// The groups in an order in which they can run.
  std::vector<int> order() const;

 private:
  struct Group {
    int parent = kAbsent;
    int rank = kAbsent;
    std::set<int> before;
    std::set<int> after;
  };

  /// The groups ranked between `from` and `to` that `from` leads to, toward `to`, up to `limit`.
  std::vector<int> explore(int from, int to, size_t limit) const;

  std::vector<Group> groups_;
};

}  // namespace frit::schedule
