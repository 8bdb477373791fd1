#include "schedule/fusion.h"

#include <algorithm>
#include <map>

#include "graph/fail.h"
#include "schedule/cluster_graph.h"
#include "schedule/tile_axes.h"
#include "schedule/tiling.h"

namespace frit::schedule {
namespace {

/// A merge that failed may succeed once its neighbours have merged.
constexpr int kRounds = 3;
/// A stage is tried with this many of the earlier readers of each value.
constexpr int kSiblings = 4;
/// Two clusters take along those that must run between them, up to this many in all.
constexpr size_t kMostAtOnce = 5;
/// Reading less than this twice costs nothing.
constexpr double kLeastSharedBytes = 1024;
/// Bounds the time to compile one kernel.
constexpr int kMostSteps = 1024;

struct Candidate {
  int first = kAbsent;
  int second = kAbsent;
  double bytes = 0;
};

std::vector<Candidate> candidates_of(const Dataflow& flow) {
  std::vector<Candidate> candidates;
  std::vector<size_t> readers_seen(flow.readers.size());
  for (const int stage : flow.pipeline.order) {
    for (const Dependency& read : flow.dependencies[stage]) {
      const std::vector<int>& readers = flow.readers[read.value];
      size_t& seen = readers_seen[read.value];
      if (!read.reads() || seen == readers.size() || readers[seen] != stage) {
        continue;
      }
      // A merge with the producer may save the write as well as the read.
      if (const int producer = flow.pipeline.values[read.value].producer; producer != kAbsent) {
        candidates.push_back({producer, stage, 2 * read.bytes()});
      }
      for (size_t back = 1; back <= std::min<size_t>(seen, kSiblings); ++back) {
        if (read.bytes() >= kLeastSharedBytes) {
          candidates.push_back({readers[seen - back], stage, read.bytes()});
        }
      }
      ++seen;
    }
  }
  std::ranges::stable_sort(candidates, std::greater(), &Candidate::bytes);
  return candidates;
}

class Merger {
 public:
  Merger(const Dataflow& flow, const Target& target, std::vector<Cluster>& clusters)
      : flow_(flow),
        target_(target),
        graph_(flow, clusters),
        by_group_(flow.pipeline.stages.size()) {
    for (Cluster& cluster : clusters) {
      by_group_[cluster.members[0].stage] = std::move(cluster);
    }
  }

  std::vector<Refusal> run(std::vector<Cluster>& clusters) {
    std::vector<Candidate> candidates = candidates_of(flow_);
    for (int round = 0; round < kRounds; ++round) {
      std::erase_if(candidates, [&](const Candidate& candidate) { return try_merge(candidate); });
    }
    clusters.clear();
    for (const int group : graph_.order()) {
      clusters.push_back(by_group_[group]);
    }
    std::vector<Refusal> refusals;
    std::set<std::pair<int, int>> listed;
    for (const auto& [first, second, bytes] : candidates) {
      const int a = graph_.group_of(first);
      const int b = graph_.group_of(second);
      if (a != b && listed.insert(std::minmax(a, b)).second) {
        refusals.push_back({first, second, reasons_[{first, second}]});
      }
    }
    return refusals;
  }

 private:
  /// Returns whether the two stages are now in one cluster.
  bool try_merge(const Candidate& candidate) {
    const int a = graph_.group_of(candidate.first);
    const int b = graph_.group_of(candidate.second);
    if (a == b) {
      return true;
    }
    // A group only grows, so its size tells whether it is still the one that was judged.
    const auto [low, high] = std::minmax(a, b);
    const auto [verdict, is_new] = verdicts_.try_emplace(
        {low, high, by_group_[low].members.size(), by_group_[high].members.size()});
    if (is_new) {
      verdict->second = merge_or_refuse(a, b);
    }
    reasons_[{candidate.first, candidate.second}] = verdict->second;
    return verdict->second.empty();
  }

  /// Returns the reason for a refusal.
  std::string merge_or_refuse(int a, int b) {
    const std::vector<int> span = graph_.span_of(a, b);
    if (span.empty() || span.size() > kMostAtOnce) {
      return "other clusters must run between them";
    }
    std::vector<int> stages;
    double apart = 0;
    for (const int group : span) {
      std::ranges::transform(by_group_[group].members, std::back_inserter(stages), &Member::stage);
      apart += by_group_[group].estimate.cycles;
    }
    std::ranges::sort(stages, {}, [&](int stage) { return flow_.positions[stage]; });
    if (const char* limit = limit_passed(stages)) {
      return limit;
    }
    Cluster merged = find_tile_axes(flow_, stages);
    choose_tiles(flow_, merged, target_);
    if (merged.estimate.fits && merged.estimate.cycles < apart) {
      graph_.merge(span);
      by_group_[span[0]] = std::move(merged);
      return "";
    }
    const std::string verdict =
        merged.estimate.fits
            ? fmt::format("it would take {:.2f} times as long", merged.estimate.cycles / apart)
            : fmt::format("a tile would need {} of scratch",
                          format_bytes(merged.estimate.scratch_bytes));
    return merged.obstacle.empty()
               ? verdict
               : fmt::format("{}; an axis cannot be tiled, as {}", verdict, merged.obstacle);
  }

  const char* limit_passed(const std::vector<int>& stages) const {
    int steps = 0;
    for (const int id : stages) {
      const Stage& stage = flow_.pipeline.stages[id];
      steps += stage.body.size();
      if (stage.chunk != 0) {
        return "partial results combine only once every tile is done";
      }
      if (flow_.pipeline.values[stage.value].pinned && std::ranges::any_of(stages, [&](int other) {
            return flow_.pipeline.stages[other].loads(stage.value);
          })) {
        return "contiguous() asks for a buffer";
      }
    }
    return stages.size() > kMostMembers || steps > kMostSteps ? "the kernel would be too large"
                                                              : nullptr;
  }

  const Dataflow& flow_;
  const Target& target_;
  ClusterGraph graph_;
  std::vector<Cluster> by_group_;
  std::map<std::tuple<int, int, size_t, size_t>, std::string> verdicts_;
  std::map<std::pair<int, int>, std::string> reasons_;
};

}  // namespace

std::vector<Cluster> single_clusters(const Dataflow& flow, const Target& target) {
  std::vector<Cluster> clusters;
  clusters.reserve(flow.pipeline.order.size());
  for (const int stage : flow.pipeline.order) {
    clusters.push_back(single_cluster(flow, stage, target));
  }
  return clusters;
}

Cluster single_cluster(const Dataflow& flow, int stage, const Target& target) {
  Cluster cluster = find_tile_axes(flow, std::array{stage});
  choose_tiles(flow, cluster, target);
  return cluster;
}

std::vector<Refusal> merge_clusters(const Dataflow& flow, const Target& target,
                                    std::vector<Cluster>& clusters) {
  return Merger(flow, target, clusters).run(clusters);
}

}  // namespace frit::schedule
