#include "schedule/fusion/cluster_graph.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "graph/ir/fail.h"

namespace frit::schedule {
namespace {

/// Keeps the time for one merge independent of the size of the graph.
constexpr size_t kMostExplored = 128;

}  // namespace

ClusterGraph::ClusterGraph(const Dataflow& flow, const std::vector<Cluster>& clusters)
    : groups_(flow.pipeline.stages().size()) {
  for (int rank = 0; rank < std::ssize(clusters); ++rank) {
    const int group = clusters[rank].members[0].stage;
    groups_[group].rank = rank;
    for (const Member& member : clusters[rank].members) {
      groups_[member.stage].parent = group;
      for (const int stage : flow.predecessors(member.stage)) {
        if (const int earlier = groups_[stage].parent; earlier != group) {
          expect(earlier != kAbsent, "a stage comes after all that it must follow");
          groups_[group].before.insert(earlier);
          groups_[earlier].after.insert(group);
        }
      }
    }
  }
}

int ClusterGraph::group_of(int stage) {
  while (groups_[stage].parent != stage) {
    stage = groups_[stage].parent = groups_[groups_[stage].parent].parent;
  }
  return stage;
}

std::vector<int> ClusterGraph::explore(int from, int to, size_t limit) const {
  const bool forward = groups_[from].rank < groups_[to].rank;
  std::vector<int> found{from};
  for (size_t next = 0; next < found.size(); ++next) {
    const Group& group = groups_[found[next]];
    for (const int neighbour : forward ? group.after : group.before) {
      if (found.size() <= limit && neighbour != to &&
          (groups_[neighbour].rank < groups_[to].rank) == forward &&
          std::ranges::find(found, neighbour) == found.end()) {
        found.push_back(neighbour);
      }
    }
  }
  found.erase(found.begin());
  std::ranges::sort(found, {}, [&](int group) { return groups_[group].rank; });
  return found;
}

std::vector<int> ClusterGraph::span_of(int a, int b) const {
  const auto [early, late] = groups_[a].rank < groups_[b].rank ? std::pair(a, b) : std::pair(b, a);
  std::vector<int> span = explore(early, late, kMostExplored);
  const std::vector<int> needed = explore(late, early, kMostExplored);
  if (span.size() == kMostExplored || needed.size() == kMostExplored) {
    return {};
  }
  std::erase_if(span, [&](int group) { return std::ranges::find(needed, group) == needed.end(); });
  span.insert(span.begin(), early);
  span.push_back(late);
  return span;
}

std::vector<int> ClusterGraph::span_of(std::span<const int> groups) const {
  std::vector<int> all;
  for (size_t next = 1; next < groups.size(); ++next) {
    for (const int group : groups.first(next)) {
      const std::vector<int> span = span_of(group, groups[next]);
      if (span.empty()) {
        return {};
      }
      all.insert(all.end(), span.begin(), span.end());
    }
  }
  std::ranges::sort(all, {}, [&](int group) { return groups_[group].rank; });
  all.erase(std::unique(all.begin(), all.end()), all.end());
  return all;
}

// Of the groups in between, those that the span needs move before it, and those that need it move
// after it. They reuse each other's ranks (Pearce and Kelly).
std::vector<ClusterGraph::Move> ClusterGraph::moves_for(const std::vector<int>& span) const {
  std::map<int, int> needed;
  std::map<int, int> needing;
  for (const int group : span) {
    for (const auto& [end, found] : {std::pair(span.front(), &needed), {span.back(), &needing}}) {
      for (const int other :
           end == group ? std::vector<int>() : explore(group, end, groups_.size())) {
        if (std::ranges::count(span, other) == 0) {
          found->emplace(groups_[other].rank, other);
        }
      }
    }
  }
  std::vector<Move> moves;
  std::vector<int> ranks;
  const auto add = [&](auto&& groups) {
    for (const int group : groups) {
      moves.emplace_back(group, kAbsent);
      ranks.push_back(groups_[group].rank);
    }
  };
  add(std::views::values(needed));
  add(span);
  add(std::views::values(needing));
  std::ranges::sort(ranks);
  for (size_t place = 0; place < moves.size(); ++place) {
    const bool is_merged = place >= needed.size() && place < needed.size() + span.size();
    moves[place].second = ranks[is_merged ? needed.size() : place];
  }
  return moves;
}

void ClusterGraph::merge(const std::vector<int>& span, std::span<const Move> moves) {
  for (const auto& [group, rank] : moves) {
    groups_[group].rank = rank;
  }
  const int kept = span[0];
  for (const int joined : std::span(span).subspan(1)) {
    for (const auto& [side, opposite] :
         {std::pair(&Group::before, &Group::after), std::pair(&Group::after, &Group::before)}) {
      for (const int neighbour : std::exchange(groups_[joined].*side, {})) {
        (groups_[neighbour].*opposite).erase(joined);
        if (neighbour != kept) {
          (groups_[neighbour].*opposite).insert(kept);
          (groups_[kept].*side).insert(neighbour);
        }
      }
    }
    groups_[joined].parent = kept;
  }
}

std::vector<int> ClusterGraph::order() const {
  std::vector<int> order;
  for (int group = 0; group < std::ssize(groups_); ++group) {
    if (groups_[group].parent == group) {
      order.push_back(group);
    }
  }
  std::ranges::sort(order, {}, [&](int group) { return groups_[group].rank; });
  return order;
}

}  // namespace frit::schedule
