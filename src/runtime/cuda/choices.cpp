#include "runtime/cuda/choices.h"

#include <algorithm>
#include <chrono>
#include <set>

#include "graph/ir/fail.h"
#include "graph/ir/shape.h"
#include "runtime/cache/disk_cache.h"
#include "runtime/cuda/context.h"
#include "runtime/cuda/trial.h"
#include "runtime/debug/dump.h"
#include "runtime/support/locks.h"

namespace frit::runtime::cuda {
namespace {

using Clock = std::chrono::steady_clock;
using schedule::Candidate;

/// No candidate is begun after this.
constexpr std::chrono::seconds kBudget(10);
/// For each multiprocessor. Fewer multiplications take less time than their launch.
constexpr double kLeastPoints = 1 << 20;
/// Another candidate must be this much faster than the best so far, so that noise changes little.
constexpr double kClearGain = 1.03;
/// A few elements may lie on either side of a step, as in a rounding.
constexpr double kMostOutliers = 0.005;
/// Several times the rounding error of bfloat16, which is the most that candidates may differ by.
constexpr double kNoise = 0x1p-6;
/// In the order of Candidate.
constexpr std::array<std::string_view, 6> kNames{"usual", "library", "generated",
                                                 "large", "medium",  "small"};

double points_to_measure(const schedule::Stage& stage, const schedule::Gpu& gpu) {
  return stage.tensor_core() != nullptr && stage.points() >= kLeastPoints * gpu.multiprocessors
             ? stage.points()
             : 0;
}

/// What a cluster computes, from inputs that stand for all else.
graph::Graph graph_of(const schedule::Schedule& schedule, const schedule::Cluster& cluster) {
  const graph::Graph& whole = schedule.graph;
  std::set<int> inside;
  for (const int id : cluster.stages()) {
    const std::vector<int>& own = schedule.pipeline.stage(id).instructions;
    inside.insert(own.begin(), own.end());
  }
  graph::Graph part;
  std::map<int, int> places;
  const std::function<int(int)> copy = [&](int id) {
    if (!places.contains(id)) {
      graph::Instruction made{whole[id]};
      made.origin = nullptr;
      const bool is_buffer = made.op == graph::Op::Buffer;
      if (is_buffer ||
          (!made.operands.empty() && (!inside.contains(id) || made.op == graph::Op::Store))) {
        part.inputs.push_back({is_buffer ? whole.inputs[made.attributes.bits].strides
                                         : graph::symbolic_row_major_strides(made.shape)});
        made = {{graph::Op::Buffer,
                 made.dtype,
                 made.device,
                 made.shape,
                 {.bits = part.inputs.size() - 1}}};
      }
      std::ranges::transform(made.operands, made.operands.begin(), copy);
      made.source = places[id] = part.size();
      part.instructions.push_back(std::move(made));
    }
    return places[id];
  };
  for (const schedule::Member& member : cluster.members) {
    int id = schedule.pipeline.result_of(member.stage).instruction;
    id = whole[id].op == graph::Op::Store ? whole[id].operands[1] : id;
    if (member.home != schedule::Home::Tile) {
      part.outputs.push_back({copy(id), graph::symbolic_row_major_strides(whole[id].shape)});
    }
  }
  return part;
}

/// Nothing if memory runs out, or the made-up inputs break one of the graph's checks.
std::optional<Trial::Result> try_run(const Program& program, const graph::Graph& graph,
                                     double noise) {
  try {
    return Trial(graph, program.device, noise).run(program);
  } catch (const Error&) {
    // A kernel's fault lasts, and so is thrown again here.
    const CurrentContext current(context_of(program.device.ordinal));
    check(driver().synchronize_stream(nullptr), "time a kernel");
    return std::nullopt;
  }
}

/// Nothing if time runs out, or a trial fails.
std::optional<Candidate> fastest(const graph::Graph& graph, Options options, Clock::time_point end,
                                 const Interrupt& interrupt) {
  std::optional<Trial::Result> best;
  Candidate chosen = Candidate::Usual;
  std::set<std::string> tried;
  options.reduces_overhead = false;
  for (size_t n = 0; n < kNames.size(); ++n) {
    if (Clock::now() > end) {
      return std::nullopt;
    }
    options.candidate = static_cast<Candidate>(n);
    if (!tried.insert(explain(graph, options)).second) {
      continue;
    }
    const Program program = build_program(graph, options, nullptr, interrupt);
    std::optional<Trial::Result> result = try_run(program, graph, 0);
    if (!result) {
      return std::nullopt;
    }
    if (is_debugging(Topic::Cache)) {
      log(fmt::format("cache: the {} candidate takes {:.1f} us", kNames[n],
                      result->nanoseconds / 1e3));
    }
    if (best && share_of_outliers(*best, *result) > kMostOutliers) {
      // An epilogue that magnifies rounding errors shows nothing of the kernels.
      const std::optional<Trial::Result> shaken = try_run(program, graph, kNoise);
      if (!shaken || share_of_outliers(*result, *shaken) > kMostOutliers / 10) {
        return Candidate::Usual;
      }
      internal_error(fmt::format(
          "the {} and the {} kernels of a product disagree, so neither is used; deterministic mode "
          "takes the usual ones untested. They compute\n{}",
          kNames[static_cast<size_t>(chosen)], kNames[n], to_string(graph)));
    }
    if (!best || result->nanoseconds * kClearGain < best->nanoseconds) {
      best = std::move(result);
      chosen = static_cast<Candidate>(n);
    }
  }
  return chosen;
}

/// By the name of the candidate, in this process and on the disk.
Candidate choice_for(const graph::Graph& graph, const Options& options, Clock::time_point end,
                     const Interrupt& interrupt) {
  if (std::ranges::any_of(graph.instructions,
                          [](const auto& each) { return each.shape.numel() == 0; })) {
    return Candidate::Usual;
  }
  static auto* const known = new std::map<std::string, std::string>;
  const Context& context = context_of(options.device.ordinal);
  const schedule::Gpu& gpu = context.gpu;
  const std::string key = fmt::format(
      "{}\nchoice on sm_{} {} {} {}, {}\n{}", build_of(kNames.data()), gpu.architecture,
      gpu.multiprocessors, gpu.shared_bytes, gpu.l2_bytes, options.allows_tf32, to_string(graph));
  auto lock = acquire(Lock::Products);
  std::string name = (*known)[key];
  lock.unlock();
  name = name.empty() ? disk_cache().find(key).value_or("") : name;
  if (std::ranges::count(kNames, name) == 0) {
    const std::optional<Candidate> measured = fastest(graph, options, end, interrupt);
    if (context.pool != nullptr) {
      const CurrentContext current(context);
      check(driver().synchronize_stream(nullptr), "time a kernel");
      check(driver().trim_pool(context.pool, 0), "release memory");
    }
    if (!measured) {
      return Candidate::Usual;
    }
    disk_cache().insert(key, name = kNames[static_cast<size_t>(*measured)]);
  }
  lock.lock();
  (*known)[key] = name;
  return static_cast<Candidate>(std::ranges::find(kNames, name) - kNames.begin());
}

}  // namespace

std::map<int, Candidate> measure_candidates(const graph::Graph& graph,
                                            const schedule::Schedule& usual, const Options& options,
                                            const Interrupt& interrupt) {
  const auto points_of = [&](const schedule::Stage& stage) {
    return points_to_measure(stage, usual.target.gpu.value());
  };
  if (options.candidate || options.is_deterministic || !options.fuse || !options.may_use_library ||
      graph::is_symbolic(graph) ||
      std::ranges::none_of(usual.pipeline.stages(),
                           [&](const auto& stage) { return points_of(stage) > 0; }) ||
      is_capturing(context_of(options.device.ordinal), options.stream)) {
    return {};
  }
  const Clock::time_point end = Clock::now() + kBudget;
  Options generating = options;
  generating.candidate = Candidate::Generated;
  const schedule::Schedule fused = [&] {
    const ForkDelay delay;
    return schedule::make_schedule(graph, target_for(generating), true);
  }();
  std::multimap<double, const schedule::Cluster*, std::greater<>> largest_first;
  for (const schedule::Cluster& cluster : fused.clusters) {
    double points = 0;
    for (const int id : cluster.stages()) {
      points += points_of(fused.pipeline.stage(id));
    }
    if (points > 0) {
      largest_first.emplace(points, &cluster);
    }
  }
  std::map<int, Candidate> measured;
  for (const auto& [points, cluster] : largest_first) {
    const Candidate choice = choice_for(graph_of(fused, *cluster), options, end, interrupt);
    for (const int id : cluster->stages()) {
      if (choice != Candidate::Usual && fused.pipeline.stage(id).tensor_core() != nullptr) {
        measured[fused.pipeline.result_of(id).instruction] = choice;
      }
    }
  }
  return measured;
}

}  // namespace frit::runtime::cuda
