/// A loop nest: some axes, a body, and what becomes of the body's results.
#pragma once

#include <array>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "schedule/ir/body.h"
#include "schedule/ir/matrix_product.h"
#include "schedule/micro_kernels.h"

namespace frit::schedule {

/// value = results[0]
struct Map {};

/// A reduction may leave a result for each `chunk` positions of `axis`, on a last axis of its
/// value.
struct Partials {
  int axis = kAbsent;
  Dim chunk = 0;
};

/// Combines results[0] along `axes`, or adds up results[0] * results[1].
struct Reduce {
  AxisSet axes = 0;
  graph::Op combiner = graph::Op::Add;
  std::optional<Partials> partials = std::nullopt;
  /// It never leaves partial results, as it combines such results itself.
  bool combines_partials = false;
};

/// The part of a contraction's result that is held in registers: `rows` by `vectors` of `lanes`.
struct RegisterTile {
  int rows = 1;
  int vectors = 1;
  int lanes = 1;
  /// How far the K axis runs between loading the tile and storing it.
  int64_t k_block = 1;

  int columns() const { return vectors * lanes; }
};

/// Adds up results[0] * results[1] along `k`. Only the first varies with `rows`, and only the
/// second with `columns`. With block scales there is a third result, which is a function of the Sum
/// within one block. It is what is added up along the other K axes.
struct Contract {
  AxisSet rows = 0;
  AxisSet columns = 0;
  AxisSet k = 0;
  std::optional<Partials> partials = std::nullopt;
  /// A library computes it. The results are then the loads of left, right and perhaps a bias.
  std::optional<MatrixProduct> library_call = std::nullopt;

  /// Whether each operand is read where it lies, or else the cost of packing one element of it.
  std::array<bool, 2> reads_in_place = {};
  std::array<double, 2> packing_costs = {};
  /// The right operand is narrow, and is decoded from where it lies into a panel that rows share.
  bool decodes_into_panel = false;
  /// Its operands may not swap sides.
  bool has_fixed_sides = false;
  /// A stage of its own could pack the right operand.
  bool can_pack_ahead = false;
  /// The panel of the left operand is contiguous along the rows, and not along K.
  bool packs_rows_inner = false;
  RegisterTile tile = {};

  /// On a GPU: the instruction for its tiles that leave each thread at most so many sums, and
  /// whether each operand's panel is then contiguous along K.
  const TensorCore* tensor_core = nullptr;
  int most_sums = 0;
  bool wants_most_sums = false;
  std::array<bool, 2> packs_along_k = {};
};

/// The running combination of results[0] along `axis`.
struct Scan {
  int axis = 0;
  graph::Op combiner = graph::Op::Add;
};

/// The positions of the least results along `axis`, of which the value may hold fewer.
struct Sort {
  int axis = 0;
  /// Nothing reads the ranks before this one.
  Dim first = 0;
};

/// Combines results[0] into the value at `write`, in order.
struct Scatter {
  std::vector<Index> write = {};
  graph::Op combiner = graph::Op::Store;
  /// Its points may run in any order. It combines atomically, or else results[1] says whether a
  /// point is the last to write its element.
  bool is_unordered = false;
};

/// How the points of a nest are walked.
struct Loops {
  /// Outermost first, without axes of one element. The vector axis, if there is one, is the last.
  std::vector<int> order = {};
  int vector_axis = kAbsent;
  int lanes = 1;
  /// Some loads are contiguous along this axis instead, and are transposed on their way in.
  int transposed_axis = kAbsent;
  /// A tiny axis along which the destination is contiguous. Its vectors are stored interleaved.
  int interleaved_axis = kAbsent;
  /// Unroll and jam: several positions of an axis run at once, since they share an operand. A
  /// product may jam an outer axis too, whose positions share the other operand.
  struct Jam {
    int axis = kAbsent;
    int count = 1;
  };
  Jam jam = {};
  Jam outer_jam = {};
  /// Short reduced axes that are written out, so that steps which depend on the position fold.
  AxisSet unrolled = 0;
  /// Rough time for one point, where adding two vectors takes 1.
  double cost_per_point = 0;
};

/// The reduced axes come last, and the others are those of the value, in order; but a Scatter's
/// axes are its own.
struct LoopNest {
  std::variant<Map, Reduce, Contract, Scan, Sort, Scatter> kind = Map();
  Shape extents = {};
  Body body = {};
  std::vector<int> results = {};
  /// Check steps that must run although nothing uses their value.
  std::vector<int> checks = {};
  Loops loops = {};
  /// What multiplies two results, and which of them is its first operand.
  MicroKernel micro_kernel = {};
  int first_operand = 0;

  template <typename Kind>
  bool is() const {
    return std::holds_alternative<Kind>(kind);
  }
  template <typename Kind>
  const Kind& as() const {
    return std::get<Kind>(kind);
  }
  template <typename Kind>
  Kind& as() {
    return std::get<Kind>(kind);
  }

  // What several kinds have. The others give no axes, or Add.
  AxisSet reduced() const {
    return is<Reduce>() ? as<Reduce>().axes : is<Contract>() ? contract().k : 0;
  }
  int ordered_axis() const {
    return is<Scan>() ? as<Scan>().axis : is<Sort>() ? as<Sort>().axis : kAbsent;
  }
  graph::Op combiner() const;
  const Partials* partials() const;
  const MatrixProduct* library_call() const;
  const TensorCore* tensor_core() const {
    return is<Contract>() ? contract().tensor_core : nullptr;
  }
  bool is_product() const { return reduced() != 0 && results.size() > 1; }
  bool has_block_scales() const { return results.size() == 3 && library_call() == nullptr; }
  /// The K axes within a block that has one scale, or none.
  AxisSet block_axes() const { return has_block_scales() ? reduced() & ~body[results[2]].axes : 0; }
  /// Whether it combines its results, or their products, one at a time.
  bool has_plain_terms() const { return micro_kernel.terms == 1 && !has_block_scales(); }

  // Only for a Contract.
  const Contract& contract() const { return as<Contract>(); }
  AxisSet rows() const { return contract().rows; }
  AxisSet columns() const { return contract().columns; }
  AxisSet batch() const { return all_axes() & ~(rows() | columns() | reduced()); }
  /// Side 0 is the left. It is a Map with the same axes, and one element along those that it lacks.
  LoopNest operand(int side) const {
    return part(results[side], ~(side == 0 ? columns() : rows()));
  }

  int rank() const { return extents.rank(); }
  AxisSet all_axes() const { return bit(rank()) - 1; }
  Index position(int axis) const { return Index::axis(axis, extents[axis]); }
  std::vector<Index> positions(AxisSet axes = ~AxisSet{0}) const;
  /// The coordinates in the value that each point writes.
  std::vector<Index> destination() const;
  /// How many points there are along some of the axes, by their size hints.
  double points(AxisSet axes = ~AxisSet{0}) const;
  /// The same, exactly.
  Dim length_of(AxisSet axes) const;
  /// An elementary function counts as one.
  int64_t flops_per_point() const;
  /// The axes along which points write different elements, whatever the other axes do.
  AxisSet independent_axes() const;
  /// The values that it loads, some perhaps more than once.
  std::vector<int> loaded_values() const;
  bool loads(int value) const;

  /// Takes a new body from the steps that its results, writes and checks name in `from`.
  void gather_body(const std::vector<Expr>& from, const BodyCopier::Adjust& adjust = nullptr);
  /// Drops the steps that nothing needs, and puts each of the others after its operands.
  void tidy_body() { gather_body(std::exchange(body.exprs, {})); }
  /// A Map of one step, with the same axes. Those outside `axes` have one element.
  LoopNest part(int step, AxisSet axes) const;
  /// The same with only the axes that the step varies with, and the checks that it needs.
  LoopNest alone(int step) const;
};

/// The product of the size hints of some of the extents.
double points_along(const Shape& extents, AxisSet axes);

/// A Map that copies a whole value.
LoopNest copy_of(int value, DType dtype, const Shape& shape);

/// Whether two Maps from `LoopNest::alone` compute the same.
bool is_same_map(const LoopNest& a, const LoopNest& b);

}  // namespace frit::schedule
