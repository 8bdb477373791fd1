#include "schedule/attention/recomputing.h"

#include <algorithm>
#include <map>
#include <set>

#include "graph/ir/shape.h"
#include "schedule/attention/online_softmax.h"
#include "schedule/tiling/tile_axes.h"

namespace frit::schedule {
namespace {

/// Adding this many products again takes a few times as long as a trip through memory.
constexpr int64_t kLongestK = 256;
/// A huge value has at least so many bytes, and so many times those of either operand.
constexpr double kLeastBytes = 8 << 20;
constexpr double kLeastGrowth = 8;
/// Attention's gradients take up to half as long again if it is computed twice, which is worth it
/// for so many bytes, and so much growth.
constexpr double kLeastToRecompute = 128 << 20;
constexpr double kLeastGrowthToRecompute = 16;
/// A forward pass, and two for the gradients.
constexpr int kMostRounds = 3;

/// Symbolic rows and columns count as long.
double long_points(const Stage& stage, AxisSet axes) {
  double points = 1;
  for (int axis = 0; axis < stage.rank(); ++axis) {
    const Dim& extent = stage.extents[axis];
    points *= has(axes, axis) ? static_cast<double>(value_at(extent, graph::Scale::Huge)) : 1;
  }
  return points;
}

double long_bytes(const Pipeline& pipeline, const Stage& stage) {
  return long_points(stage, ~stage.reduced()) *
         static_cast<double>(size_of(pipeline.value(stage.value).dtype));
}

double shorter_side(const Stage& stage) {
  return std::min(long_points(stage, stage.rows()), long_points(stage, stage.columns()));
}

bool makes_huge_value(const Pipeline& pipeline, const Stage& stage) {
  const double k = stage.points(stage.reduced());
  return stage.is<Contract>() && k <= kLongestK && long_bytes(pipeline, stage) >= kLeastBytes &&
         shorter_side(stage) >= kLeastGrowth * k;
}

/// Huge values that are computed from one another.
struct Region {
  std::set<int> makers;
  /// The other stages that read them.
  std::set<int> readers;
};

/// It is empty if one of the values must be in memory anyway.
Region region_around(const Pipeline& pipeline, int first,
                     const std::vector<std::vector<int>>& readers) {
  const Dim size = pipeline.result_of(first).shape.numel();
  const auto is_huge = [&](int value) {
    return provably_at_most(size, pipeline.value(value).shape.numel());
  };
  Region region;
  for (std::vector<int> open{first}; !open.empty();) {
    const int id = open.back();
    open.pop_back();
    const Stage& stage = pipeline.stage(id);
    const bool makes = is_huge(stage.value);
    if (!(makes ? region.makers : region.readers).insert(id).second) {
      continue;
    }
    const bool is_cheap = stage.is<Map>() || makes_huge_value(pipeline, stage);
    if ((makes && !(pipeline.is_temporary(stage.value) && is_cheap)) ||
        region.makers.size() > kMostMembers) {
      return {};
    }
    for (const Expr& load : stage.body.exprs) {
      if (load.kind == Expr::Kind::Load && is_huge(load.value) &&
          pipeline.producer(load.value) != kAbsent) {
        open.push_back(pipeline.producer(load.value));
      }
    }
    if (makes) {
      std::ranges::copy(readers[stage.value], std::back_inserter(open));
    }
  }
  return region;
}

/// For each reader. The sums of an online softmax do not wait for its maximum. It is empty unless
/// there is an online softmax, or the values are exponentials whose shift is known, as in
/// attention's gradients.
std::map<int, int> rounds_of(const Pipeline& pipeline, const Region& region) {
  std::map<int, int> rounds;
  std::vector<int> first_round_for(pipeline.values().size());
  std::optional<OnlineSoftmax> softmax;
  for (auto id = pipeline.order().begin(); id != pipeline.order().end(); ++id) {
    const Stage& stage = pipeline.stage(*id);
    int round = 0;
    for (const Expr& load : stage.body.exprs) {
      round = std::max(round, load.kind == Expr::Kind::Load ? first_round_for[load.value] : 0);
    }
    if (region.readers.contains(*id)) {
      if (!softmax && is_row_maximum(pipeline, stage)) {
        softmax = follow_maximum(pipeline, *id, {id + 1, pipeline.order().end()});
      }
      const bool is_online =
          softmax && std::ranges::count(softmax->sums, *id, &OnlineSoftmax::Sum::stage) != 0;
      round = (rounds[*id] = is_online ? rounds[softmax->maximum] : round) + 1;
    }
    first_round_for[stage.value] = round;
  }
  const bool is_given_a_shift = std::ranges::any_of(region.makers, [&](int id) {
    const Body& body = pipeline.stage(id).body;
    return std::ranges::any_of(body.exprs, [&](const Expr& expr) {
      return expr.op == graph::Op::Exp && body[expr.operands[0]].op == graph::Op::Sub;
    });
  });
  return (softmax ? !softmax->sums.empty() : is_given_a_shift) ? rounds : std::map<int, int>();
}

/// Whether all that the makers read is still there when their copies run.
bool has_lasting_operands(const Pipeline& pipeline, const Region& region) {
  return std::ranges::none_of(pipeline.values(), [&](const ValueInfo& value) {
    return value.replaces != kAbsent && std::ranges::any_of(region.makers, [&](int maker) {
             return pipeline.stage(maker).loads(value.replaces);
           });
  });
}

/// The copies for one round, each made when a stage first needs it.
class Round {
 public:
  Round(Pipeline& pipeline, const Region& region) : pipeline_(pipeline), region_(region) {}

  void add(int id) {
    for (int step = 0; step < pipeline_.stage(id).body.size(); ++step) {
      const Expr& load = pipeline_.stage(id).body[step];
      if (load.kind == Expr::Kind::Load &&
          region_.makers.contains(pipeline_.producer(load.value))) {
        const int copy = copy_before(id, load.value);
        pipeline_.edit_stage(id).body.exprs[step].value = copy;
      }
    }
    stages_.push_back(id);
  }

  const std::vector<int>& stages() const { return stages_; }

 private:
  int copy_before(int reader, int value) {
    if (!copies_.contains(value)) {
      const Stage maker = pipeline_.stage(pipeline_.producer(value));
      copies_[value] = pipeline_.add_value(pipeline_.value(value));
      const int copy = pipeline_.insert_before(reader, maker, copies_[value]);
      pipeline_.edit_stage(copy).instructions = maker.instructions;
      add(copy);
    }
    return copies_[value];
  }

  Pipeline& pipeline_;
  const Region& region_;
  std::map<int, int> copies_;
  std::vector<int> stages_;
};

}  // namespace

bool pays_to_recompute(double bytes, double shorter_side, double k) {
  return k <= kLongestK && bytes >= kLeastToRecompute &&
         shorter_side >= kLeastGrowthToRecompute * k;
}

void recompute_scores(Schedule& schedule) {
  Pipeline& pipeline = schedule.pipeline;
  std::vector<std::vector<int>>& groups = schedule.groups;
  std::set<int> seen;
  for (const int first : std::vector(pipeline.order())) {
    if (seen.contains(first) || !makes_huge_value(pipeline, pipeline.stage(first))) {
      continue;
    }
    const Region region = region_around(pipeline, first, pipeline.readers());
    seen.insert(region.makers.begin(), region.makers.end());
    const std::map<int, int> round_of = rounds_of(pipeline, region);
    int count = 0;
    for (const auto& [reader, round] : round_of) {
      count = std::max(count, round + 1);
    }
    if (count == 1) {
      std::ranges::copy_if(
          pipeline.order(), std::back_inserter(groups.emplace_back()),
          [&](int id) { return region.makers.contains(id) || region.readers.contains(id); });
    }
    const Stage& scores = pipeline.stage(first);
    if (count < 2 || count > kMostRounds ||
        !pays_to_recompute(long_bytes(pipeline, scores), shorter_side(scores),
                           scores.points(scores.reduced())) ||
        !has_lasting_operands(pipeline, region)) {
      continue;
    }
    std::vector<Round> rounds(count, Round(pipeline, region));
    for (const int id : std::vector(pipeline.order())) {
      if (region.readers.contains(id)) {
        rounds[round_of.at(id)].add(id);
      }
    }
    for (const int maker : region.makers) {
      pipeline.remove(maker);
    }
    std::ranges::transform(rounds, std::back_inserter(groups), &Round::stages);
  }
  // A later region may have replaced the copies of an earlier one.
  const std::vector<int> positions = pipeline.positions();
  for (std::vector<int>& stages : groups) {
    std::erase_if(stages, [&](int id) { return positions[id] == kAbsent; });
  }
}

}  // namespace frit::schedule
