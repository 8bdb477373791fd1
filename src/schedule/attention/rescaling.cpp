#include "schedule/attention/rescaling.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/ir/shape.h"
#include "schedule/cpu/loops.h"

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
  int number(double value) { return stage_.body.constant(value, dtype_); }
  int apply(Op op, std::vector<int> operands) { return stage_.body.apply(op, std::move(operands)); }
  int equals(int step, double value) { return apply(Op::Equal, {step, number(value)}); }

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
      Member& carried = add_copy(running.now, running.before, running.spans);
      carried.turn = Turn::Carried;
      carried.start = running.start;
      carried.restart = running.restart;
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
    double start = 0;
    std::optional<double> restart = std::nullopt;
  };
  /// Places in `running_`.
  static constexpr int kPeak = 0;
  static constexpr int kSecondWalk = 1;
  static constexpr int kFirstSum = 2;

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

  Member& add_copy(int from, int to, std::vector<Span> spans) {
    Formula copy(pipeline_.values[from]);
    const int step = copy.load(from);
    return add(std::move(copy).giving(to, step), std::move(spans));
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
    running_[kPeak].start = -INFINITY;
    // It is 1 throughout a second walk.
    running_.push_back({kAbsent, value_like(peak.now), value_like(peak.now), peak.spans, 0, 1});
    add_copy(running_[kSecondWalk].before, running_[kSecondWalk].now, peak.spans);
  }

  /// Returns the value, for each row, by which the sum's earlier terms are now too large.
  int add_factor(const Stream::Sum& sum) {
    const Running& peak = running_[kPeak];
    Formula f(pipeline_.values[peak.now]);
    const int before = f.load(peak.before);
    const int now = f.load(peak.now);
    int factor = f.apply(Op::Select, {f.apply(Op::Equal, {before, now}), f.number(1),
                                      f.apply(Op::Exp, {f.apply(Op::Sub, {before, now})})});
    if (sum.total != kAbsent) {
      const Running& total = running_[kFirstSum + sum.total];
      const std::vector<int>& rows = stream_.sums[sum.total].rows;
      std::vector<int> axes(rows.size());
      for (int axis = 0; axis < std::ssize(rows); ++axis) {
        axes[rows[axis]] = axis;
      }
      factor = f.apply(Op::Div, {f.apply(Op::Mul, {factor, f.load(total.before, axes)}),
                                 f.load(total.now, axes)});
    }
    const int is_settled =
        f.apply(Op::Or, {f.equals(now, -INFINITY), f.equals(f.load(running_[kSecondWalk].now), 1)});
    factor = f.apply(Op::Select, {is_settled, f.number(1), factor});
    const int value = value_like(peak.now);
    add(std::move(f).giving(value, factor), peak.spans);
    return value;
  }

  void add_sum(const Member& member, const Stream::Sum& sum) {
    const Running running = split(member);
    const int factor = add_factor(sum);
    Formula f(pipeline_.values[running.now]);
    const auto lacks = [&](int peak) { return f.equals(f.load(peak, sum.rows), -INFINITY); };
    // Until the row has a peak, its terms are 0 at best, and NaN at worst.
    const int is_new = f.apply(
        Op::And, {lacks(running_[kPeak].before), f.apply(Op::Not, {lacks(running_[kPeak].now)})});
    const int before = f.load(running.before);
    const int rescaled = f.apply(Op::Mul, {before, f.load(factor, sum.rows)});
    int step = f.apply(Op::Add,
                       {f.apply(Op::Select, {is_new, f.number(0), rescaled}), f.load(running.own)});
    if (sum.is_total) {
      const int is_known = f.equals(f.load(running_[kSecondWalk].now, sum.rows), 1);
      step = f.apply(Op::Select, {is_known, before, step});
    } else {
      running_.back().restart = 0;
    }
    add(std::move(f).giving(running.now, step), running.spans, member.home);
  }

  Pipeline& pipeline_;
  Cluster& cluster_;
  const Stream& stream_;
  const Target& target_;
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
