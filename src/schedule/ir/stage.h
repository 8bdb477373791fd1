/// Stages: the loops that a graph is lowered to, and the table of the values that they compute.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "graph/ir/op.h"
#include "schedule/gpu/product.h"
#include "schedule/ir/layout.h"

namespace frit::schedule {

inline constexpr int kAbsent = -1;

/// One step of a stage's body, evaluated at each point of its axes. The variable
/// `kFirstLoaded + n` in an index is the value of step n, which is a Check.
struct Expr {
  enum class Kind : uint8_t {
    Constant,  ///< `bits`
    Position,  ///< `index[0]` as an int64.
    Load,      ///< `value` at `index`, or zero where the guard fails.
    Apply,     ///< The elementwise `op`.
    Holds,     ///< Whether the guard holds.
    Check,     ///< Its operand clamped to `valid`. One outside is reported, if the guard holds.
               ///< As a bool it is instead whether that happens.
  };

  Kind kind = Kind::Constant;
  DType dtype = DType::Int64;
  graph::Op op = graph::Op::Constant;
  std::vector<int> operands = {};
  graph::Bits bits = 0;
  /// For Load, a value. For Check, a place in `Pipeline::checks`, unless it cannot fail.
  int value = kAbsent;
  std::vector<Index> index = {};
  /// Holds where none of these is negative.
  std::vector<Index> guard = {};
  Range valid = {};
  bool wrap_negative = false;
  /// The axes that it varies with, through loaded values too.
  AxisSet axes = 0;
};

/// Whether two steps give the same value, if their operands do.
bool is_same_step(const Expr& a, const Expr& b);

/// Steps in an order in which each follows those that it needs.
struct Body {
  std::vector<Expr> exprs;

  const Expr& operator[](int id) const { return exprs[id]; }
  int size() const { return static_cast<int>(exprs.size()); }
  int add(Expr expr);
  int constant(const Scalar& value, DType dtype);
  int apply(graph::Op op, std::vector<int> operands);
  /// The axes that an index varies with, through loaded values too.
  AxisSet axes_of(const Index& index) const;
  /// As Index::stride, but a loaded value that varies with the axis has no stride either.
  std::optional<Dim> exact_stride(const Index& index, int axis) const;
  /// The same, if it is a constant.
  std::optional<int64_t> stride_of(const Index& index, int axis) const;
  /// The same for estimates, where a symbolic stride counts as a typical one, and never as short.
  std::optional<int64_t> typical_stride(const Index& index, int axis) const;
  /// Rough time for one vector of everything but loads, where an addition takes 1.
  int arithmetic_cost() const;
};

/// Copies steps, and all that they need, from a list to a body.
class BodyCopier {
 public:
  /// `adjust` sees each copy before it is added. It may edit it, or return a step to use instead.
  using Adjust = std::function<int(Expr& copy)>;
  BodyCopier(const std::vector<Expr>& from, Body& to, Adjust adjust = nullptr)
      : from_(from), to_(to), adjust_(std::move(adjust)) {}

  int copy(int id);
  Index copy(const Index& index);
  bool has_copied(int id) const { return copied_.contains(id); }

 private:
  const std::vector<Expr>& from_;
  Body& to_;
  Adjust adjust_;
  std::unordered_map<int, int> copied_;
};

/// Replaces axes in every index of an expression.
void substitute_axes(Expr& expr, const Index::Replacement& replacement);

/// The part of a contraction's result that is held in registers: `rows` by `vectors` of `lanes`.
struct RegisterTile {
  int rows = 1;
  int vectors = 1;
  int lanes = 1;
  /// How many terms are added between loading the tile and storing it.
  int64_t depth = 1;

  int columns() const { return vectors * lanes; }
};

/// How the points of a stage are walked.
struct Loops {
  /// Outermost first, without axes of one element. The vector axis, if there is one, is the last.
  std::vector<int> order = {};
  int vector_axis = kAbsent;
  int lanes = 1;
  /// Some loads are contiguous along this axis instead, and are transposed in registers.
  int transposed_axis = kAbsent;
  /// A tiny axis along which the destination is contiguous. Its vectors are stored interleaved.
  int interleaved_axis = kAbsent;
  /// A reduction works on several positions of this axis at once, since they share an operand.
  int jammed_axis = kAbsent;
  /// For a Contract: whether each operand is read where it lies, or else the cost of packing one
  /// element of it.
  std::array<bool, 2> reads_in_place = {};
  std::array<double, 2> packing_costs = {};
  /// A stage of its own could pack the right operand.
  bool can_pack_ahead = false;
  /// The panel of the left operand is contiguous along the rows, and not along the terms.
  bool packs_rows_inner = false;
  RegisterTile tile = {};
  /// Rough time for one point, where adding two vectors takes 1.
  double cost_per_point = 0;
};

/// Loops over `extents` that evaluate `results`. The axes in `reduced` come last, and the others
/// are those of the stage's value, in order; but a Scatter's axes are its own.
struct Stage {
  enum class Kind : uint8_t {
    Map,       ///< value = results[0]
    Reduce,    ///< Combines results[0], or adds up results[0] * results[1].
    Contract,  ///< Adds up results[0] * results[1], where each lacks some axes of the other.
    Scan,      ///< The running combination along `axis`.
    Sort,      ///< The positions of the least keys along `axis`, of which the value may hold fewer.
    Scatter,   ///< Combines results[0] into the value at `write`, in order.
  };

  Kind kind = Kind::Map;
  Shape extents = {};
  Body body = {};
  std::vector<int> results = {};
  int value = kAbsent;
  graph::Op combiner = graph::Op::Add;
  AxisSet reduced = 0;
  /// For Contract: the axes that only results[0] has, and those that only results[1] has.
  AxisSet rows = 0;
  AxisSet columns = 0;
  int axis = kAbsent;
  std::vector<Index> write = {};
  /// Check steps that must run although nothing uses their value.
  std::vector<int> checks = {};
  /// Values of one bool, which an earlier kernel computes. If the first is true, the stage's kernel
  /// does not run. If the second is, the kernel takes no shortcuts (shortcuts.h).
  int cancelled_if = kAbsent;
  int careful_if = kAbsent;
  /// A reduction may leave a partial result for each `chunk` positions of `axis`, on a last axis of
  /// its value.
  Dim chunk = 0;
  /// A reduction that is never split into partial results, as it combines such results itself.
  bool combines_partials = false;
  /// A scatter whose points may run in any order. It combines atomically, or else results[1] says
  /// whether a point is the last to write its element.
  bool is_unordered = false;
  /// A library computes this Contract. Its results are the loads of left, right and perhaps bias.
  std::optional<MatrixProduct> product = std::nullopt;
  /// The graph's instructions that it computes.
  std::vector<int> instructions = {};

  Loops loops = {};

  int rank() const { return extents.rank(); }
  Index position(int of_axis) const { return Index::axis(of_axis, extents[of_axis]); }
  /// The coordinates in the value that each point writes.
  std::vector<Index> destination() const;
  /// How many points there typically are along some of the axes.
  double points(AxisSet axes = ~AxisSet{0}) const;
  /// The axes along which points write different elements, whatever the other axes do.
  AxisSet independent_axes() const;
  /// The values that it loads or tests, some perhaps more than once.
  std::vector<int> operands() const;
  bool loads(int loaded_value) const;
  /// Takes a new body from the steps that its results, writes and checks name in `from`.
  void gather_body(const std::vector<Expr>& from, const BodyCopier::Adjust& adjust = nullptr);
  /// A Map of one step, with the same axes. Those outside `axes` have one element.
  Stage part(int expr, AxisSet axes) const;
  /// The same with only the axes that the step varies with, and the checks that it needs.
  Stage alone(int expr) const;
};

/// Whether two Maps from `Stage::alone` compute the same.
bool is_same_map(const Stage& a, const Stage& b);

/// Stages name values by their place in a table, so giving one another layout is one edit.
struct ValueInfo {
  DType dtype = DType::Float32;
  /// Without axes of one element. An input is a flat span, which loads index by address.
  Shape shape = {};
  /// As a slot. Its order of axes holds for a tile too.
  std::optional<Layout> layout = std::nullopt;
  int producer = kAbsent;
  int instruction = kAbsent;
  int input = kAbsent;
  int output = kAbsent;
  /// The user asked for a buffer here, or a later kernel tests it.
  bool pinned = false;
  /// The value that this one overwrites, in the same memory, once all else has read it.
  int replaces = kAbsent;
  /// For a store, the input that it must end up in.
  int stored_to = kAbsent;
  /// It is the same in every run.
  bool is_constant = false;
  /// It is the right operand of a contraction, in vectors whose terms lie one after another.
  bool is_packed = false;

  Dim bytes() const { return shape.numel() * size_of(dtype); }
};

/// A run-time test of an index.
struct IndexCheck {
  int instruction = kAbsent;
  Dim extent = 0;
  /// The test is of the start of a run, whose last position is this much further on.
  Dim span = 0;
};

struct Pipeline {
  std::vector<ValueInfo> values;
  std::vector<Stage> stages;
  /// The stages that run, in an order that respects their dependencies.
  std::vector<int> order;
  std::vector<IndexCheck> checks;

  int add_value(ValueInfo value);
  /// Also makes the stage the producer of its value.
  int add_stage(Stage stage);
  /// For each value, the stages of `order` that load it, in that order.
  std::vector<std::vector<int>> readers() const;
  /// For each stage, its place in `order`.
  std::vector<int> positions() const;
  Index address(int value, std::span<const Index> coordinates) const;
  Index address(const Expr& load) const { return address(load.value, load.index); }
  Index destination(const Stage& stage) const { return address(stage.value, stage.destination()); }

  /// Moves a step of a stage, and all that it needs, to a new Map over the axes that it varies
  /// with, and loads that instead. Returns the new stage, which is not yet in `order` and has no
  /// layout.
  int extract(int stage, int expr);
  /// Adds a stage that gives one bool: whether the result of a Map is true at any point, or else
  /// the value `earlier`, if there is one. It is not yet in `order`.
  int add_any(Stage map, int instruction, int earlier);
};

}  // namespace frit::schedule
