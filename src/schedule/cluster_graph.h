#pragma once

#include <set>
#include <vector>

#include "schedule/cluster.h"
#include "schedule/dependencies.h"

namespace frit::schedule {

/// The dependencies between groups of stages. It stays acyclic, and in order, as groups are merged.
/// A group is named by one of its stages.
class ClusterGraph {
 public:
  /// Each cluster is a group, named by its first stage.
  ClusterGraph(const Dataflow& flow, const std::vector<Cluster>& clusters);

  int group_of(int stage);
  /// False if a path between the two groups leads through a third, or is too long to rule out.
  bool can_merge(int a, int b) const;
  /// The merged group keeps the name `a`.
  void merge(int a, int b);
  /// The groups in an order in which they can run.
  std::vector<int> order() const;

 private:
  struct Group {
    int parent = kAbsent;
    int rank = kAbsent;
    std::set<int> before;
    std::set<int> after;
  };

  /// The groups ranked between `from` and `to` that `from` leads to, toward `to`. Returns false if
  /// one of them leads on to `to`, or if they are too many.
  bool explore(int from, int to, std::vector<int>& found) const;

  std::vector<Group> groups_;
};

}  // namespace frit::schedule
