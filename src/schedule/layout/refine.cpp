#include "schedule/layout/refine.h"

#include <algorithm>
#include <deque>
#include <utility>

namespace frit::schedule {
namespace {

/// Leaves a stage's axes room in an AxisSet, and bounds the work of the pass.
constexpr int kMostAxes = 32;

struct Split {
  int stage = kAbsent;
  int axis = 0;
  Dim inner = 0;
};

/// Brings what a kind of stage says of its axes up to date, once one of them is two.
struct Renumberer {
  int axis;
  const Index::Replacement& renamed;

  void update(AxisSet& axes) const {
    axes = (axes & (bit(axis + 1) - 1)) | (axes >> axis << (axis + 1));
  }
  void operator()(Map& /*map*/) const {}
  void operator()(Reduce& reduce) const { update(reduce.axes); }
  void operator()(Contract& contract) const {
    update(contract.rows);
    update(contract.columns);
    update(contract.k);
  }
  void operator()(Scan& scan) const { scan.axis += scan.axis > axis ? 1 : 0; }
  void operator()(Sort& sort) const { sort.axis += sort.axis > axis ? 1 : 0; }
  void operator()(Scatter& scatter) const {
    for (Index& coordinate : scatter.write) {
      coordinate = coordinate.substitute(renamed);
    }
  }
};

/// Whether two terms move by the same step, as the position of a window and one within it do.
bool overlaps(const Index& index) {
  return std::ranges::any_of(index.terms(), [&](const Index::Term& term) {
    return std::ranges::count(index.terms(), term.coefficient, &Index::Term::coefficient) > 1;
  });
}

class Refiner {
 public:
  explicit Refiner(Pipeline& pipeline)
      : pipeline_(pipeline), readers_(pipeline.readers()), fixed_(pipeline.values().size()) {
    for (const int id : pipeline.order()) {
      const Stage& stage = pipeline.stage(id);
      if (stage.is<Scatter>()) {
        fixed_[stage.value] = true;
      }
    }
  }

  void run() {
    pending_.assign(pipeline_.order().begin(), pipeline_.order().end());
    for (; !pending_.empty(); pending_.pop_front()) {
      while (const std::optional<Split> split = find_split(pending_.front())) {
        apply(*split);
      }
    }
  }

  void run_within(int id) {
    only_stage_ = id;
    while (const std::optional<Split> split = find_split(id)) {
      apply(*split);
    }
  }

 private:
  bool is_possible(const Split& split) const {
    const Stage& stage = pipeline_.stage(split.stage);
    if (only_stage_ != kAbsent &&
        (split.stage != only_stage_ || !has(stage.reduced(), split.axis))) {
      return false;
    }
    const Dim& extent = stage.extents[split.axis];
    return split.inner != 1 && split.inner != extent && provably_at_most(1, split.inner) &&
           graph::exact_quotient(extent, split.inner) && split.axis != stage.ordered_axis() &&
           stage.rank() < kMostAxes;
  }

  /// A split of one of the stage's axes that a division in the index would cut along.
  std::optional<Split> split_for_division(int stage, const Index& index) const {
    std::optional<Split> found;
    index.for_each_atom([&](const Atom& atom) {
      if (atom.kind != Atom::Kind::Divide && atom.kind != Atom::Kind::Modulo) {
        return;
      }
      const Dim& divisor = atom.right.constant();
      for (const auto& [part, coefficient] : atom.left.terms()) {
        if (!found && part->kind == Atom::Kind::Variable && part->variable < kFirstLoaded &&
            provably_at_most(1, coefficient) && graph::exact_quotient(divisor, coefficient) &&
            provably_at_most(atom.left.constant() % divisor + 1, coefficient)) {
          const Split split{stage, part->variable, divisor / coefficient};
          found = is_possible(split) ? std::optional(split) : std::nullopt;
        }
      }
    });
    return found;
  }

  /// A split of the loaded value's axis into the digits that the load's index is made of.
  std::optional<Split> split_for_digits(const Expr& load, int axis) const {
    const Index& index = load.index[axis];
    const int producer = pipeline_.producer(load.value);
    if (producer == kAbsent || fixed_[load.value] || !index.is_affine() ||
        index.terms().size() < 2 || overlaps(index)) {
      return std::nullopt;
    }
    for (const Index::Term& term : index.terms()) {
      Split split{producer, axis, term.coefficient};
      if (is_possible(split) && (index / split.inner).is_affine()) {
        return split;
      }
    }
    return std::nullopt;
  }

  std::optional<Split> find_split(int id) const {
    const Stage& stage = pipeline_.stage(id);
    // Narrow weights cut K into short runs, which would leave the other operand's producers with
    // short vectors.
    const bool decodes =
        stage.is_product() && std::ranges::any_of(stage.body.exprs, [](const Expr& expr) {
          return expr.kind == Expr::Kind::Load && is_integer(expr.dtype) &&
                 size_of(expr.dtype) == 1;
        });
    for (const Expr& expr : stage.body.exprs) {
      // No tile lines up with a pinned value, so only its address matters.
      if (expr.kind == Expr::Kind::Load && pipeline_.value(expr.value).pinned &&
          pipeline_.address(expr).is_affine()) {
        continue;
      }
      for (const std::vector<Index>* list : {&expr.index, &expr.guard}) {
        for (const Index& index : *list) {
          if (const std::optional<Split> split = split_for_division(id, index)) {
            return split;
          }
        }
      }
      for (int axis = 0; expr.kind == Expr::Kind::Load && axis < std::ssize(expr.index); ++axis) {
        if (decodes && (expr.index[axis].axes() & ~stage.reduced()) == 0) {
          continue;
        }
        if (const std::optional<Split> split = split_for_digits(expr, axis)) {
          return split;
        }
      }
    }
    return std::nullopt;
  }

  void apply(const Split& split) {
    Stage& stage = pipeline_.edit_stage(split.stage);
    const int axis = split.axis;
    if (!stage.is<Scatter>() && !has(stage.reduced(), axis)) {
      split_value(stage.value, axis, split.inner);
    }
    split_extent(stage.extents, axis, split.inner);
    const Index::Replacement renamed = [&](const Atom& atom) -> std::optional<Index> {
      if (atom.variable >= kFirstLoaded || atom.variable < axis) {
        return std::nullopt;
      }
      const Index next = stage.position(atom.variable + 1);
      return atom.variable == axis ? stage.position(axis) * split.inner + next : next;
    };
    for (Expr& expr : std::exchange(stage.body.exprs, {})) {
      substitute_axes(expr, renamed);
      stage.body.add(std::move(expr));
    }
    std::visit(Renumberer{axis, renamed}, stage.kind);
    pending_.push_back(split.stage);
  }

  static void split_extent(Shape& extents, int axis, const Dim& inner) {
    extents[axis] /= inner;
    extents.insert(extents.begin() + axis + 1, inner);
  }

  void split_value(int value, int axis, const Dim& inner) {
    split_extent(pipeline_.edit_value(value).shape, axis, inner);
    if (std::optional<Layout>& layout = pipeline_.edit_value(value).layout) {
      layout->split(axis, inner);
    }
    for (const int reader : readers_[value]) {
      for (Expr& expr : pipeline_.edit_stage(reader).body.exprs) {
        if (expr.loads(value)) {
          const Index whole = expr.index[axis];
          expr.index[axis] = whole / inner;
          expr.index.insert(expr.index.begin() + axis + 1, whole % inner);
        }
      }
      pending_.push_back(reader);
    }
  }

  Pipeline& pipeline_;
  const std::vector<std::vector<int>> readers_;
  /// The values of scatters, whose axes are not those of their stages.
  std::vector<bool> fixed_;
  std::deque<int> pending_;
  int only_stage_ = kAbsent;
};

}  // namespace

void refine_axes(Schedule& schedule) { Refiner(schedule.pipeline).run(); }

void refine_reduced_axes(Pipeline& pipeline, int id) { Refiner(pipeline).run_within(id); }

}  // namespace frit::schedule
