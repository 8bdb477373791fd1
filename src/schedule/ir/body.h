/// What a loop nest evaluates at each of its points.
#pragma once

#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "graph/ir/op.h"
#include "schedule/ir/index.h"

namespace frit::schedule {

inline constexpr int kAbsent = -1;

/// One step of a stage's body, evaluated at each point of its axes. The variable
/// `kFirstLoaded + n` in an index is the value of step n, which is a Check.
struct Expr {
  enum class Kind : uint8_t {
    Constant,  ///< `bits`
    Position,  ///< `index[0]` as an int64.
    Load,      ///< `value` at `index`, or zero where the guard fails.
    Sum,       ///< Of a contraction's products along the K axes that `index` leaves out.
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
  /// A Load may take so many neighbours in memory as one word, whose dtype is int32.
  int terms = 1;
  /// The axes that it varies with, through loaded values too.
  AxisSet axes = 0;

  bool loads(int loaded) const { return kind == Kind::Load && value == loaded; }
  /// Whether it is a Check that can fail.
  bool reports() const { return kind == Kind::Check && value != kAbsent; }
  bool applies(graph::Op wanted) const { return kind == Kind::Apply && op == wanted; }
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
  int cast(int operand, DType dtype);
  /// The axes that an index varies with, through loaded values too.
  AxisSet axes_of(const Index& index) const;
  /// As Index::stride, but a loaded value that varies with the axis has no stride either.
  std::optional<Dim> exact_stride(const Index& index, int axis) const;
  /// The same, if it is a constant.
  std::optional<int64_t> stride_of(const Index& index, int axis) const;
  /// The same for estimates, where a symbolic stride counts as a typical one, and never as short.
  std::optional<int64_t> stride_hint(const Index& index, int axis) const;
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

/// Locates a load.
using AddressOf = std::function<Index(const Expr& load)>;

}  // namespace frit::schedule
