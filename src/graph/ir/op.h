/// The primitives, and the one table that describes them.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "graph/ir/dtype.h"

namespace frit::graph {

/// build.h gives the meaning of each op that is not elementwise. The elementwise ones follow
/// PyTorch, and their result is rounded or wrapped to its dtype. Where PyTorch raises or is silent:
enum class Op : uint8_t {
  Buffer,
  Constant,
  Iota,
  Size,
  Empty,  ///< Memory with no value yet, which only a rewrite makes and only scatters fill.

  Neg,
  Abs,
  Not,  ///< Logical on bool, bitwise on integers.
  Sqrt,
  Floor,
  Ceil,
  Trunc,
  Round,  ///< Ties go to even.
  Exp,
  Log,
  Tanh,
  Erf,
  Sin,
  Cos,
  Exp2,
  Expm1,
  Log2,
  Log10,
  Log1p,
  Tan,
  Asin,
  Acos,
  Atan,
  Sinh,
  Cosh,
  Asinh,
  Acosh,
  Atanh,
  Erfc,
  Lgamma,

  Add,  ///< "Or" on bool.
  Sub,
  Mul,       ///< "And" on bool.
  Div,       ///< Integers round toward zero. All four divisions give 0 for an integer zero divisor.
  FloorDiv,  ///< Rounds down. In both, the lowest integer divided by -1 wraps to itself.
  Fmod,      ///< Has the sign of the dividend.
  Remainder,  ///< Has the sign of the divisor.
  Pow,        ///< An integer to a negative power is 0, unless it is 1 or -1.
  Atan2,
  Maximum,  ///< NaN if either is NaN, as is Minimum.
  Minimum,
  And,
  Or,
  Xor,
  ShiftLeft,   ///< A count that is negative, or the width or more, shifts every bit out.
  ShiftRight,  ///< Likewise, and keeps the sign of a signed integer.
  Equal,
  NotEqual,
  Less,
  LessEqual,
  /// (counter, key), both int64: the first two words of Philox4x32-10, low word first, with the
  /// counter in the first two of its four words.
  Philox,

  Select,  ///< (bool condition, if true, if false)
  /// A float becomes an integer by truncating to int64 (for int64) or int32 (for the others) and
  /// then wrapping; NaN and values that do not fit truncate to the lowest value. Anything becomes a
  /// 16-bit float by way of float32.
  Cast,
  Bitcast,  ///< Between dtypes of one size, bool excepted.

  Reshape,
  Expand,
  Permute,
  Slice,
  Window,
  Pad,
  Concat,
  Detach,

  Reduce,
  ArgReduce,
  Contract,
  Scan,
  Sort,
  Gather,
  Scatter,
  Update,
  Contiguous,
  Copy,
  Store,
};

enum class OpKind : uint8_t { Source, Elementwise, View, Other };

/// The dtypes that an elementwise op takes.
enum class Accepts : uint8_t { Any, Numbers, Floats, Integers, IntegersAndBool, Int64 };

struct OpInfo {
  Op op;
  std::string_view name;
  OpKind kind = OpKind::Other;
  /// The rest is for elementwise ops, but for `cost`, which views with a predicate have too.
  int arity = 0;
  Accepts accepts = Accepts::Any;
  /// Rough time for one vector of results, where an addition takes 1.
  int cost = 0;
  bool gives_bool = false;
  bool commutes = false;
  /// Gives the very bits that a kernel would. Null where the host cannot promise that.
  Scalar (*fold)(std::span<const Scalar> operands) = nullptr;
};

const OpInfo& info(Op op);
std::span<const OpInfo> all_ops();
bool accepts(Op op, DType dtype);

inline bool is_elementwise(Op op) { return info(op).kind == OpKind::Elementwise; }
inline bool is_view(Op op) { return info(op).kind == OpKind::View; }

/// The value that `combiner` (Add, Mul, Maximum or Minimum) leaves every other unchanged by.
Bits identity_of(Op combiner, DType dtype);

}  // namespace frit::graph
