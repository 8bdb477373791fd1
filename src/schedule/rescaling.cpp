#include "schedule/rescaling.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/shape.h"
#include "schedule/loops.h"

namespace frit::schedule {
namespace {

using graph::Op;

/// A Map that is being written, over the axes of a value.
class Formula {
 public:
  explicit Formula(const ValueInfo& like) : dtype_(like.dtype), stage_{.extents = like.shape} {}

  /// `axes` are this Map's, for each of the value's.
  int load(int value, const std::vector<int>& axes) {
    Expr expr{.kind = Expr::Kind::Load, .dtype = dtype_, .value = value};
    for (const int axis : axes) {
      expr.index.push_back(stage_.position(axis));
    }
    return stage_.body.add(std::move(expr));
  }
  int load(int value) { return load(value, graph::first_axes(stage_.rank())); }
  int number(double value) {
    return stage_.body.add({.dtype = dtype_, .bits = graph::to_bits(value, dtype_)});
  }
  int apply(Op op, std::vector<int> operands) {
    return stage_.body.add({.kind = Expr::Kind::Apply,
                            .dtype = op == Op::Equal ? DType::Bool : dtype_,
                            .op = op,
                            .operands = std::move(operands)});
  }

  Stage giving(int value, int step) && {
    stage_.value = value;
    stage_.results = {step};
    return std::move(stage_);
  }

 private:
  DType dtype_;
  Stage stage_;
};

class Rescaler {
 public:
  Rescaler(Pipeline& pipeline, Cluster& cluster, const Stream& stream, const Target& target)
      : pipeline_(pipeline), cluster_(cluster), stream_(stream), target_(target) {}

  void run() {
    std::vector<Member> members = std::exchange(cluster_.members, {});
    for (const Member& member : members) {
      const auto sum = std::ranges::find(stream_.sums, member.stage, &Stream::Sum::stage);
      if (member.stage == stream_.peak) {
        add_peak(member);
      } else if (sum != stream_.sums.end()) {
        add_sum(member, *sum);
      } else if (member.turn == Turn::EachTile) {
        cluster_.members.push_back(member);
      }
    }
    for (const Running& running : running_) {
      Formula copy(pipeline_.values[running.now]);
      const int step = copy.load(running.now);
      add(std::move(copy).giving(running.before, step), running.spans).turn = Turn::Carried;
    }
    std::ranges::copy_if(members, std::back_inserter(cluster_.members),
                         [](const Member& member) { return member.turn == Turn::Last; });
  }

 private:
  /// The values of one recurrence: for the tile alone, up to the tile, and with it.
  struct Running {
    int own = kAbsent;
    int before = kAbsent;
    int now = kAbsent;
    std::vector<Span> spans;
  };

  int value_like(int model) {
    const ValueInfo& info = pipeline_.values[model];
    return pipeline_.add_value({.dtype = info.dtype,
                                .shape = info.shape,
                                .layout = Layout::dense(info.shape, info.layout->order()),
                                .instruction = info.instruction});
  }

  Member& add(Stage stage, std::vector<Span> spans, Home home = Home::Tile) {
    const int id = pipeline_.add_stage(std::move(stage));
    choose_loops(pipeline_, id, target_);
    return cluster_.members.emplace_back(Member{id, home, std::move(spans)});
  }

  /// The member goes on as it was, but over one tile at a time, and into a value of its own.
  Running split(Member member) {
    const int now = pipeline_.stages[member.stage].value;
    running_.push_back(
        {value_like(now), value_like(now), now, {member.spans.begin(), member.spans.end() - 1}});
    pipeline_.stages[member.stage].value = running_.back().own;
    pipeline_.values[running_.back().own].producer = member.stage;
    member.home = Home::Tile;
    cluster_.members.push_back(std::move(member));
    return running_.back();
  }

  void add_peak(const Member& member) {
    const Running peak = split(member);
    Formula f(pipeline_.values[peak.now]);
    const int step = f.apply(Op::Maximum, {f.load(peak.before), f.load(peak.own)});
    add(std::move(f).giving(peak.now, step), peak.spans, member.home);
  }

  /// Returns the value, for each row, by which the sum's earlier terms are now too large.
  int add_factor(const Stream::Sum& sum) {
    const Running& peak = running_[0];
    Formula f(pipeline_.values[peak.now]);
    const int before = f.load(peak.before);
    const int now = f.load(peak.now);
    int factor = f.apply(Op::Select, {f.apply(Op::Equal, {before, now}), f.number(1),
                                      f.apply(Op::Exp, {f.apply(Op::Sub, {before, now})})});
    if (sum.total != kAbsent) {
      const Running& total = running_[1 + sum.total];
      const std::vector<int>& rows = stream_.sums[sum.total].rows;
      std::vector<int> axes(rows.size());
      for (int axis = 0; axis < std::ssize(rows); ++axis) {
        axes[rows[axis]] = axis;
      }
      factor = f.apply(Op::Div, {f.apply(Op::Mul, {factor, f.load(total.before, axes)}),
                                 f.load(total.now, axes)});
    }
    const int value = value_like(peak.now);
    add(std::move(f).giving(value, factor), peak.spans);
    return value;
  }

  void add_sum(const Member& member, const Stream::Sum& sum) {
    const Running running = split(member);
    const int factor = add_factor(sum);
    Formula f(pipeline_.values[running.now]);
    // Until the row has a peak, its terms are 0 at best, and NaN at worst.
    const int is_new =
        f.apply(Op::Equal, {f.load(running_[0].before, sum.rows), f.number(-INFINITY)});
    const int rescaled = f.apply(Op::Mul, {f.load(running.before), f.load(factor, sum.rows)});
    const int step = f.apply(
        Op::Add, {f.apply(Op::Select, {is_new, f.number(0), rescaled}), f.load(running.own)});
    add(std::move(f).giving(running.now, step), running.spans, member.home);
  }

  Pipeline& pipeline_;
  Cluster& cluster_;
  const Stream& stream_;
  const Target& target_;
  /// The peak, and then each sum.
  std::vector<Running> running_;
};

}  // namespace

void rescale_streams(Pipeline& pipeline, std::span<Cluster> clusters, const Target& target) {
  pipeline.order.clear();
  for (Cluster& cluster : clusters) {
    if (cluster.stream && cluster.is_streaming()) {
      Rescaler(pipeline, cluster, *cluster.stream, target).run();
    } else {
      std::ranges::for_each(cluster.members, [](Member& member) { member.turn = Turn::EachTile; });
    }
    std::ranges::transform(cluster.members, std::back_inserter(pipeline.order), &Member::stage);
  }
}

}  // namespace frit::schedule
