#include "schedule/tiling/tile_search.h"

#include <cmath>

#include "schedule/tiling/descent.h"

namespace frit::schedule {
namespace {

/// Returns false if more reductions would be cut than can be.
bool set_sizes(Cluster& cluster, const std::vector<std::vector<int64_t>>& candidates,
               const Choice& choice, const TileChoices& choices) {
  int accumulated = 0;
  for (size_t n = 0; n < choice.size(); ++n) {
    TileAxis& axis = cluster.axes[n];
    axis.size = candidates[n][choice[n]];
    accumulated += axis.reduces && axis.is_cut() ? 1 : 0;
  }
  const bool is_online = cluster.is_online();
  cluster.is_sequential = accumulated > 1 || is_online;
  for (TileAxis& axis : cluster.axes) {
    axis.chunk = cluster.is_sequential && axis.reduces ? axis.extent : axis.size;
  }
  if (accumulated == 1 && !is_online) {
    TileAxis& axis = cluster.axes[cluster.accumulated_axis()];
    const int64_t others = cluster.tasks() / ceil_divide(axis.extent, axis.size);
    axis.chunk = axis.chunk_for(choices.most_chunks / others);
  }
  return accumulated <= 1 || (choices.may_be_sequential && !is_online);
}

}  // namespace

void search_tiles(Cluster& cluster, const TileChoices& choices) {
  std::vector<std::vector<int64_t>> candidates;
  std::vector<int> counts;
  for (const TileAxis& axis : cluster.axes) {
    candidates.push_back(choices.sizes_of(axis));
    counts.push_back(static_cast<int>(candidates.back().size()));
  }
  const Choice best = descend_candidates(counts, [&](const Choice& choice) {
    return set_sizes(cluster, candidates, choice, choices) ? choices.estimate().cycles : INFINITY;
  });
  set_sizes(cluster, candidates, best, choices);
  cluster.estimate = choices.estimate();
}

}  // namespace frit::schedule
