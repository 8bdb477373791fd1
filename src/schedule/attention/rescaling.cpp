#include "schedule/attention/rescaling.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/ir/shape.h"
#include "schedule/fusion/clusters.h"
#include "schedule/layout/loop_order.h"

namespace frit::schedule {
namespace {

using graph::Op;

/// A Map that is being written, over the axes of a value.
class Formula {
 public:
  explicit Formula(const ValueInfo& like) : dtype_(like.dtype), nest_{.extents = like.shape} {}

  /// `axes` are this Map's, for each of the value's.
  int load(int value, const std::vector<int>& axes) {
    Expr expr{.kind = Expr::Kind::Load, .dtype = dtype_, .value = value};
    for (const int axis : axes) {
      expr.index.push_back(nest_.position(axis));
    }
    return nest_.body.add(std::move(expr));
  }
  int load(int value) { return load(value, graph::first_axes(nest_.rank())); }
  int number(double value) { return nest_.body.constant(value, dtype_); }
  int apply(Op op, std::vector<int> operands) { return nest_.body.apply(op, std::move(operands)); }
  int equals(int step, double value) { return apply(Op::Equal, {step, number(value)}); }

  LoopNest giving(int step) && {
    nest_.results = {step};
    return std::move(nest_);
  }

 private:
  DType dtype_;
  LoopNest nest_;
};

class Rescaler {
 public:
  Rescaler(Pipeline& pipeline, Cluster& cluster, const OnlineSoftmax& softmax, const Target& target)
      : pipeline_(pipeline), cluster_(cluster), softmax_(softmax), target_(target) {}

  void run() {
    std::vector<Member> members = std::exchange(cluster_.members, {});
    for (const Member& member : members) {
      const auto sum = std::ranges::find(softmax_.sums, member.stage, &OnlineSoftmax::Sum::stage);
      if (member.stage == softmax_.maximum) {
        add_maximum(member);
      } else if (sum != softmax_.sums.end()) {
        add_sum(member, *sum);
      } else if (member.phase == Phase::EachTile) {
        cluster_.members.push_back(member);
      }
    }
    for (const Running& running : running_) {
      Member& carried = add_copy(running.now, running.before, running.spans);
      carried.phase = Phase::Carried;
      carried.start = running.start;
      carried.restart = running.restart;
    }
    for (const Member& member : members) {
      if (member.phase == Phase::Last) {
        read_carried(pipeline_.edit_stage(member.stage));
        cluster_.members.push_back(member);
      }
    }
  }

 private:
  /// The values of one recurrence: for the tile alone, up to the tile, and with it.
  struct Running {
    int own = kAbsent;
    int before = kAbsent;
    int now = kAbsent;
    std::vector<Span> spans;
    double start = 0;
    std::optional<double> restart = std::nullopt;
  };
  /// Places in `running_`.
  static constexpr int kMaximum = 0;
  static constexpr int kSecondWalk = 1;
  static constexpr int kFirstSum = 2;

  /// Only the carried copies then outlive a tile.
  void read_carried(Stage& stage) const {
    for (Expr& load : stage.body.exprs) {
      for (const Running& running : running_) {
        load.value = load.loads(running.now) ? running.before : load.value;
      }
    }
  }

  int value_like(int model) {
    const ValueInfo& info = pipeline_.value(model);
    return pipeline_.add_value({.dtype = info.dtype,
                                .shape = info.shape,
                                .layout = Layout::dense(info.shape, info.layout->order()),
                                .instruction = info.instruction});
  }

  Member& add(LoopNest nest, int value, std::vector<Span> spans, Home home = Home::Tile) {
    const int id = pipeline_.insert_before(kAbsent, std::move(nest), value);
    choose_loops(pipeline_, id, target_);
    return cluster_.members.emplace_back(Member{id, home, std::move(spans)});
  }

  Member& add_copy(int from, int to, std::vector<Span> spans) {
    const ValueInfo& value = pipeline_.value(from);
    return add(copy_of(from, value.dtype, value.shape), to, std::move(spans));
  }

  /// The member goes on as it was, but over one tile at a time, and into a value of its own.
  Running split(Member member) {
    const int now = pipeline_.stage(member.stage).value;
    running_.push_back(
        {value_like(now), value_like(now), now, {member.spans.begin(), member.spans.end() - 1}});
    pipeline_.redirect(member.stage, running_.back().own);
    member.home = Home::Tile;
    cluster_.members.push_back(std::move(member));
    return running_.back();
  }

  void add_maximum(const Member& member) {
    const Running maximum = split(member);
    Formula f(pipeline_.value(maximum.now));
    const int step = f.apply(Op::Maximum, {f.load(maximum.before), f.load(maximum.own)});
    add(std::move(f).giving(step), maximum.now, maximum.spans, member.home);
    running_[kMaximum].start = -INFINITY;
    // It is 1 throughout a second walk.
    running_.push_back(
        {kAbsent, value_like(maximum.now), value_like(maximum.now), maximum.spans, 0, 1});
    add_copy(running_[kSecondWalk].before, running_[kSecondWalk].now, maximum.spans);
  }

  /// Returns the value, for each row, by which the sum's earlier terms are now too large.
  int add_factor(const OnlineSoftmax::Sum& sum) {
    const Running& maximum = running_[kMaximum];
    Formula f(pipeline_.value(maximum.now));
    const int before = f.load(maximum.before);
    const int now = f.load(maximum.now);
    int factor = f.apply(Op::Select, {f.apply(Op::Equal, {before, now}), f.number(1),
                                      f.apply(Op::Exp, {f.apply(Op::Sub, {before, now})})});
    if (sum.denominator != kAbsent) {
      const Running& denominator = running_[kFirstSum + sum.denominator];
      const std::vector<int>& rows = softmax_.sums[sum.denominator].rows;
      std::vector<int> axes(rows.size());
      for (int axis = 0; axis < std::ssize(rows); ++axis) {
        axes[rows[axis]] = axis;
      }
      factor = f.apply(Op::Div, {f.apply(Op::Mul, {factor, f.load(denominator.before, axes)}),
                                 f.load(denominator.now, axes)});
    }
    const int is_settled =
        f.apply(Op::Or, {f.equals(now, -INFINITY), f.equals(f.load(running_[kSecondWalk].now), 1)});
    factor = f.apply(Op::Select, {is_settled, f.number(1), factor});
    const int value = value_like(maximum.now);
    add(std::move(f).giving(factor), value, maximum.spans);
    return value;
  }

  void add_sum(const Member& member, const OnlineSoftmax::Sum& sum) {
    const Running running = split(member);
    const int factor = add_factor(sum);
    Formula f(pipeline_.value(running.now));
    const auto lacks = [&](int maximum) { return f.equals(f.load(maximum, sum.rows), -INFINITY); };
    // Until the row has a maximum, its terms are 0 at best, and NaN at worst.
    const int is_new = f.apply(Op::And, {lacks(running_[kMaximum].before),
                                         f.apply(Op::Not, {lacks(running_[kMaximum].now)})});
    const int before = f.load(running.before);
    const int rescaled = f.apply(Op::Mul, {before, f.load(factor, sum.rows)});
    int step = f.apply(Op::Add,
                       {f.apply(Op::Select, {is_new, f.number(0), rescaled}), f.load(running.own)});
    if (sum.is_denominator) {
      const int is_known = f.equals(f.load(running_[kSecondWalk].now, sum.rows), 1);
      step = f.apply(Op::Select, {is_known, before, step});
    } else {
      running_.back().restart = 0;
    }
    add(std::move(f).giving(step), running.now, running.spans, member.home);
  }

  Pipeline& pipeline_;
  Cluster& cluster_;
  const OnlineSoftmax& softmax_;
  const Target& target_;
  std::vector<Running> running_;
};

}  // namespace

void rescale_online_softmax(Schedule& schedule) {
  for (Cluster& cluster : schedule.clusters) {
    if (cluster.softmax && cluster.is_online()) {
      Rescaler(schedule.pipeline, cluster, *cluster.softmax, schedule.target).run();
    } else {
      std::ranges::for_each(cluster.members,
                            [](Member& member) { member.phase = Phase::EachTile; });
    }
  }
  set_clusters(schedule, std::move(schedule.clusters));
}

}  // namespace frit::schedule
