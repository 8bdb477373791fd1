#include "schedule/fusion/fusion.h"

#include <algorithm>
#include <map>
#include <utility>

#include "graph/ir/fail.h"
#include "schedule/backend.h"
#include "schedule/fusion/cluster_graph.h"
#include "schedule/fusion/clusters.h"
#include "schedule/fusion/outgrowing.h"
#include "schedule/memory/live_bytes.h"
#include "schedule/tiling/accumulators.h"
#include "schedule/tiling/tile_axes.h"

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

/// Stages whose values would outgrow their operands may take so many times as long together.
constexpr double kPriceOfMemory = 3;

constexpr const char* kTakesMemory = "it would keep large values in memory for longer";

struct Limits {
  size_t most_clusters = kMostAtOnce;
  bool scratch_must_fit = true;
  double most_slowdown = 1;
};

struct Candidate {
  int first = kAbsent;
  int second = kAbsent;
  double bytes = 0;
};

std::vector<Candidate> candidates_of(const Dataflow& flow) {
  std::vector<Candidate> candidates;
  std::vector<size_t> readers_seen(flow.readers.size());
  for (const int stage : flow.pipeline.order()) {
    for (const Dependency& read : flow.dependencies[stage]) {
      const std::vector<int>& readers = flow.readers[read.value];
      size_t& seen = readers_seen[read.value];
      if (!read.reads() || seen == readers.size() || readers[seen] != stage) {
        continue;
      }
      // A merge with the producer may save the write as well as the read.
      if (const int producer = flow.pipeline.producer(read.value); producer != kAbsent) {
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
        backend_(backend_of(target)),
        graph_(flow, clusters),
        live_(flow, clusters),
        by_group_(flow.pipeline.stages().size()) {
    for (Cluster& cluster : clusters) {
      by_group_[cluster.members[0].stage] = std::move(cluster);
    }
  }

  std::vector<Refusal> run(std::vector<Cluster>& clusters,
                           std::span<const std::vector<int>> first) {
    for (const std::vector<int>& stages : first) {
      // Apart, these stages store far more than any tiles could take.
      merge_at_once(stages, backend_.has_cached_scratch
                                ? Limits{kMostMembers, false, kPriceOfMemory}
                                : Limits{kMostMembers});
    }
    std::vector<Candidate> candidates = candidates_of(flow_);
    for (int round = 0; round < kRounds; ++round) {
      std::erase_if(candidates, [&](const Candidate& candidate) { return try_merge(candidate); });
      if (!std::exchange(knows_peak_, true)) {
        std::erase_if(verdicts_, [](const auto& each) { return each.second == kTakesMemory; });
      }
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
      verdict->second = merge_or_refuse(graph_.span_of(a, b), {});
      if (!verdict->second.empty() && merges_with_all_readers(candidate)) {
        verdict->second.clear();
      }
    }
    reasons_[{candidate.first, candidate.second}] = verdict->second;
    return verdict->second.empty();
  }

  /// A large value leaves memory only once all its readers have joined, and so may none of them
  /// gain by joining alone.
  bool merges_with_all_readers(const Candidate& candidate) {
    const int value = flow_.pipeline.stage(candidate.first).value;
    const std::vector<int>& readers = flow_.readers[value];
    if (candidate.bytes < static_cast<double>(target_.l2_bytes) || !backend_.has_cached_scratch ||
        flow_.pipeline.value(value).output() != kAbsent || readers.size() >= kMostAtOnce ||
        std::ranges::count(readers, candidate.second) == 0) {
      return false;
    }
    std::vector<int> stages{candidate.first};
    std::ranges::copy(readers, std::back_inserter(stages));
    return merge_at_once(stages, {});
  }

  /// Tries some stages, if they are in more than two clusters.
  bool merge_at_once(std::span<const int> stages, const Limits& limits) {
    std::vector<int> groups;
    for (const int stage : stages) {
      if (const int group = graph_.group_of(stage); std::ranges::count(groups, group) == 0) {
        groups.push_back(group);
      }
    }
    return groups.size() > 2 && merge_or_refuse(graph_.span_of(groups), limits).empty();
  }

  /// Returns the reason for a refusal.
  std::string merge_or_refuse(const std::vector<int>& span, const Limits& limits) {
    if (span.empty() || span.size() > limits.most_clusters) {
      return "other clusters must run between them";
    }
    std::vector<int> stages;
    for (const int group : span) {
      std::ranges::transform(by_group_[group].members, std::back_inserter(stages), &Member::stage);
    }
    std::ranges::sort(stages, {}, [&](int stage) { return flow_.positions[stage]; });
    if (const char* limit = limit_passed(stages)) {
      return limit;
    }
    Cluster merged = find_tile_axes(flow_, stages, target_);
    if (may_outgrow(flow_.pipeline, merged)) {
      return "at some sizes a tile would compute far more than it needs";
    }
    if (limits.scratch_must_fit && may_be_mostly_padding(flow_.pipeline, merged)) {
      return "at some sizes a tile would take far more memory than its value";
    }
    backend_.choose_tiles(flow_, merged, target_);
    const double slowdown = slowdown_of(merged, span);
    if ((merged.estimate.fits || !limits.scratch_must_fit) && slowdown < limits.most_slowdown) {
      const std::vector<ClusterGraph::Move> moves = graph_.moves_for(span);
      std::map<int, int> places;
      for (const auto& [group, place] : moves) {
        for (const Member& member : by_group_[group].members) {
          places[member.stage] = place;
        }
      }
      if (!live_.admit(merged, places, knows_peak_)) {
        return kTakesMemory;
      }
      graph_.merge(span, moves);
      by_group_[span[0]] = std::move(merged);
      return "";
    }
    const std::string verdict = merged.estimate.fits
                                    ? fmt::format("it would take {:.2f} times as long", slowdown)
                                    : fmt::format("a tile would need {} of scratch",
                                                  format_bytes(merged.estimate.scratch_bytes));
    return merged.obstacle.empty()
               ? verdict
               : fmt::format("{}; an axis cannot be tiled, as {}", verdict, merged.obstacle);
  }

  /// Against the groups apart. Over samples it is the plain mean, so that a small gain at two sizes
  /// does not excuse a large loss at the third.
  double slowdown_of(const Cluster& merged, const std::vector<int>& groups) const {
    const size_t samples = std::max<size_t>(flow_.samples.size(), 1);
    double sum = 0;
    for (size_t sample = 0; sample < samples; ++sample) {
      double apart = 0;
      for (const int group : groups) {
        apart += by_group_[group].estimate.cycles_at(sample);
      }
      sum += merged.estimate.cycles_at(sample) / apart;
    }
    return sum / static_cast<double>(samples);
  }

  const char* limit_passed(const std::vector<int>& stages) const {
    int steps = 0;
    for (const int id : stages) {
      const Stage& stage = flow_.pipeline.stage(id);
      steps += stage.body.size();
      if (stage.library_call() != nullptr) {
        return "a library computes the product";
      }
      // A kernel that runs once leaves one value.
      const bool is_constant = flow_.pipeline.value(stage.value).is_constant;
      const std::vector<int>& readers = flow_.readers[stage.value];
      const auto is_inside = [&](int reader) { return std::ranges::count(stages, reader) != 0; };
      if (is_constant != flow_.pipeline.result_of(stages.back()).is_constant ||
          (is_constant && id != stages.back() &&
           (readers.empty() || !std::ranges::all_of(readers, is_inside)))) {
        return "a constant is computed once";
      }
      if (stage.partials() != nullptr) {
        return "partial results combine only once every tile is done";
      }
      if (flow_.pipeline.value(stage.value).pinned && std::ranges::any_of(stages, [&](int other) {
            return flow_.pipeline.stage(other).needs(stage.value);
          })) {
        return stage.instructions.empty() ? "a test must end before the kernel that heeds it"
                                          : "contiguous() asks for a buffer";
      }
    }
    return stages.size() > kMostMembers || steps > backend_.most_steps
               ? "the kernel would be too large"
               : nullptr;
  }

  const Dataflow& flow_;
  const Target& target_;
  const Backend& backend_;
  ClusterGraph graph_;
  LiveBytes live_;
  /// Merges that take more memory wait until the others have lowered the peak.
  bool knows_peak_ = false;
  std::vector<Cluster> by_group_;
  std::map<std::tuple<int, int, size_t, size_t>, std::string> verdicts_;
  std::map<std::pair<int, int>, std::string> reasons_;
};

}  // namespace

void fuse_clusters(Schedule& schedule) {
  std::vector<Cluster> clusters = std::exchange(schedule.clusters, {});
  schedule.refusals = Merger(schedule.pipeline.flow(), schedule.target, clusters)
                          .run(clusters, std::exchange(schedule.groups, {}));
  set_clusters(schedule, std::move(clusters));
}

void fuse_combiners(Schedule& schedule) {
  if (std::ranges::any_of(schedule.pipeline.stages(), &Stage::partials)) {
    fuse_clusters(schedule);
    split_accumulators(schedule);
  }
}

}  // namespace frit::schedule
