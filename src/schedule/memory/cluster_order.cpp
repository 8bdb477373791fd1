#include "schedule/memory/cluster_order.h"

#include <algorithm>
#include <set>
#include <utility>

#include "schedule/fusion/clusters.h"

namespace frit::schedule {
namespace {

bool can_wait(const Dataflow& flow, const Cluster& cluster, const std::vector<int>& cluster_of,
              const std::vector<bool>& is_placed) {
  const int own = cluster_of[cluster.members[0].stage];
  int64_t growth = 0;
  std::set<int> seen;
  for (const Member& member : cluster.members) {
    for (const Dependency& access : flow.dependencies[member.stage]) {
      const ValueInfo& value = flow.pipeline.value(access.value);
      // Overwriting a value that is itself still waiting is as good as making one.
      const int base = value.replaces == kAbsent ? kAbsent : flow.pipeline.producer(value.replaces);
      const bool is_new = value.replaces == kAbsent ||
                          (base != kAbsent && !is_placed[cluster_of[base]] &&
                           flow.pipeline.value(flow.storage[access.value]).input() == kAbsent);
      if (access.writes && (value.output() != kAbsent || !is_new || value.is_constant)) {
        return false;
      }
      if (access.kind == Dependency::Kind::Ordering) {
        continue;
      }
      const bool is_last_use = !flow.is_replaced[access.value] &&
                               std::ranges::all_of(flow.readers[access.value], [&](int reader) {
                                 return cluster_of[reader] <= own;
                               });
      if (value.input() == kAbsent && !value.is_constant && seen.insert(access.value).second &&
          access.writes != is_last_use) {
        growth += (access.writes ? 1 : -1) * size_hint(value.bytes());
      }
    }
  }
  return growth > 0;
}

}  // namespace

void delay_growth(Schedule& schedule) {
  const Dataflow& flow = schedule.pipeline.flow();
  std::vector<Cluster>& clusters = schedule.clusters;
  const auto count = static_cast<int>(clusters.size());
  std::vector<int> cluster_of(flow.pipeline.stages().size());
  for (int place = 0; place < count; ++place) {
    for (const Member& member : clusters[place].members) {
      cluster_of[member.stage] = place;
    }
  }
  std::vector<int> order;
  std::vector<bool> is_placed(count);
  for (int place = 0; place < count; ++place) {
    if (can_wait(flow, clusters[place], cluster_of, is_placed)) {
      continue;
    }
    const size_t first = order.size();
    order.push_back(place);
    is_placed[place] = true;
    for (size_t next = first; next < order.size(); ++next) {
      for (const Member& member : clusters[order[next]].members) {
        for (const int stage : flow.predecessors(member.stage)) {
          if (const int needed = cluster_of[stage]; !is_placed[needed]) {
            order.push_back(needed);
            is_placed[needed] = true;
          }
        }
      }
    }
    std::ranges::sort(std::span(order).subspan(first));
  }
  std::vector<Cluster> reordered;
  reordered.reserve(count);
  for (const int place : order) {
    reordered.push_back(std::move(clusters[place]));
  }
  set_clusters(schedule, std::move(reordered));
}

}  // namespace frit::schedule
