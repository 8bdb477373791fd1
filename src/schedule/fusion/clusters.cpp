#include "schedule/fusion/clusters.h"

#include <algorithm>
#include <utility>

#include "schedule/backend.h"
#include "schedule/tiling/tile_axes.h"

namespace frit::schedule {

void cluster_new_stages(Schedule& schedule) {
  const std::vector<int>& order = schedule.pipeline.order();
  std::vector<Cluster> old = std::exchange(schedule.clusters, {});
  auto next = old.begin();
  for (size_t place = 0; place < order.size(); place += schedule.clusters.back().members.size()) {
    if (next != old.end() && next->members[0].stage == order[place]) {
      schedule.clusters.push_back(std::move(*next++));
      continue;
    }
    const Dataflow& flow = schedule.pipeline.flow();
    schedule.clusters.push_back(find_tile_axes(flow, {&order[place], 1}, schedule.target));
    backend_of(schedule.target).choose_tiles(flow, schedule.clusters.back(), schedule.target);
  }
}

void set_clusters(Schedule& schedule, std::vector<Cluster> clusters) {
  std::vector<int> order;
  for (const Cluster& cluster : clusters) {
    std::ranges::transform(cluster.members, std::back_inserter(order), &Member::stage);
  }
  schedule.pipeline.reorder(std::move(order));
  schedule.clusters = std::move(clusters);
}

}  // namespace frit::schedule
