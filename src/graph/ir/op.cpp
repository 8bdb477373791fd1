#include "graph/ir/op.h"

#include <algorithm>
#include <array>
#include <functional>

#include "graph/ir/fail.h"

namespace frit::graph {
namespace {

// Folding works in float64 and uint64, and the caller narrows the result. For these ops that is
// exact: float64 has more than twice the digits of float32, and integers wrap.

template <typename Function>
Scalar fold_arithmetic(std::span<const Scalar> x) {
  if (x[0].is_floating()) {
    return Function()(x[0].to<double>(), x[1].to<double>());
  }
  return Function()(x[0].to<uint64_t>(), x[1].to<uint64_t>());
}

template <typename Function>
Scalar fold_comparison(std::span<const Scalar> x) {
  if (x[0].is_floating()) {
    return Function()(x[0].to<double>(), x[1].to<double>());
  }
  return Function()(x[0].to<int64_t>(), x[1].to<int64_t>());
}

Scalar fold_negation(std::span<const Scalar> x) {
  return x[0].is_floating() ? Scalar(-x[0].to<double>()) : Scalar(0 - x[0].to<uint64_t>());
}

Scalar fold_cast(std::span<const Scalar> x) { return x[0]; }

using Fold = Scalar (*)(std::span<const Scalar>);
using enum Accepts;

constexpr int kLibraryCall = 60;

constexpr OpInfo source(Op op, std::string_view name) { return {op, name, OpKind::Source}; }
constexpr OpInfo view(Op op, std::string_view name, int cost = 0) {
  return {op, name, OpKind::View, 0, Any, cost};
}
constexpr OpInfo unary(Op op, std::string_view name, Accepts accepts, int cost,
                       Fold fold = nullptr) {
  return {op, name, OpKind::Elementwise, 1, accepts, cost, false, false, fold};
}
constexpr OpInfo binary(Op op, std::string_view name, Accepts accepts, int cost,
                        Fold fold = nullptr) {
  return {op, name, OpKind::Elementwise, 2, accepts, cost, false, false, fold};
}
constexpr OpInfo comparison(Op op, std::string_view name, Fold fold) {
  return {op, name, OpKind::Elementwise, 2, Any, 1, true, false, fold};
}
constexpr OpInfo commuting(OpInfo info) {
  info.commutes = true;
  return info;
}

constexpr std::array kOps{
    source(Op::Buffer, "buffer"),
    source(Op::Constant, "constant"),
    source(Op::Iota, "iota"),
    source(Op::Size, "size"),
    source(Op::Empty, "empty"),
    unary(Op::Neg, "neg", Numbers, 1, fold_negation),
    unary(Op::Abs, "abs", Numbers, 1),
    unary(Op::Not, "not", IntegersAndBool, 1),
    unary(Op::Sqrt, "sqrt", Floats, 10),
    unary(Op::Floor, "floor", Floats, 1),
    unary(Op::Ceil, "ceil", Floats, 1),
    unary(Op::Trunc, "trunc", Floats, 1),
    unary(Op::Round, "round", Floats, 1),
    unary(Op::Exp, "exp", Floats, 16),
    unary(Op::Log, "log", Floats, 24),
    unary(Op::Tanh, "tanh", Floats, 24),
    unary(Op::Erf, "erf", Floats, 24),
    unary(Op::Sin, "sin", Floats, 24),
    unary(Op::Cos, "cos", Floats, 24),
    unary(Op::Exp2, "exp2", Floats, kLibraryCall),
    unary(Op::Expm1, "expm1", Floats, kLibraryCall),
    unary(Op::Log2, "log2", Floats, kLibraryCall),
    unary(Op::Log10, "log10", Floats, kLibraryCall),
    unary(Op::Log1p, "log1p", Floats, kLibraryCall),
    unary(Op::Tan, "tan", Floats, kLibraryCall),
    unary(Op::Asin, "asin", Floats, kLibraryCall),
    unary(Op::Acos, "acos", Floats, kLibraryCall),
    unary(Op::Atan, "atan", Floats, kLibraryCall),
    unary(Op::Sinh, "sinh", Floats, kLibraryCall),
    unary(Op::Cosh, "cosh", Floats, kLibraryCall),
    unary(Op::Asinh, "asinh", Floats, kLibraryCall),
    unary(Op::Acosh, "acosh", Floats, kLibraryCall),
    unary(Op::Atanh, "atanh", Floats, kLibraryCall),
    unary(Op::Erfc, "erfc", Floats, kLibraryCall),
    unary(Op::Lgamma, "lgamma", Floats, kLibraryCall),
    commuting(binary(Op::Add, "add", Any, 1, fold_arithmetic<std::plus<>>)),
    binary(Op::Sub, "sub", Numbers, 1, fold_arithmetic<std::minus<>>),
    commuting(binary(Op::Mul, "mul", Any, 1, fold_arithmetic<std::multiplies<>>)),
    binary(Op::Div, "div", Numbers, 7),
    binary(Op::FloorDiv, "floordiv", Numbers, kLibraryCall),
    binary(Op::Fmod, "fmod", Numbers, kLibraryCall),
    binary(Op::Remainder, "remainder", Numbers, kLibraryCall),
    binary(Op::Pow, "pow", Numbers, kLibraryCall),
    binary(Op::Atan2, "atan2", Floats, kLibraryCall),
    binary(Op::Maximum, "maximum", Any, 2),
    binary(Op::Minimum, "minimum", Any, 2),
    commuting(binary(Op::And, "and", IntegersAndBool, 1, fold_arithmetic<std::bit_and<uint64_t>>)),
    commuting(binary(Op::Or, "or", IntegersAndBool, 1, fold_arithmetic<std::bit_or<uint64_t>>)),
    commuting(binary(Op::Xor, "xor", IntegersAndBool, 1, fold_arithmetic<std::bit_xor<uint64_t>>)),
    binary(Op::ShiftLeft, "shl", Integers, 2),
    binary(Op::ShiftRight, "shr", Integers, 2),
    commuting(comparison(Op::Equal, "eq", fold_comparison<std::equal_to<>>)),
    commuting(comparison(Op::NotEqual, "ne", fold_comparison<std::not_equal_to<>>)),
    comparison(Op::Less, "lt", fold_comparison<std::less<>>),
    comparison(Op::LessEqual, "le", fold_comparison<std::less_equal<>>),
    binary(Op::Philox, "philox", Int64, 120),
    OpInfo{Op::Select, "select", OpKind::Elementwise, 3, Any, 1},
    unary(Op::Cast, "cast", Any, 1, fold_cast),
    unary(Op::Bitcast, "bitcast", Numbers, 0),
    view(Op::Reshape, "reshape"),
    view(Op::Expand, "expand"),
    view(Op::Permute, "permute"),
    view(Op::Slice, "slice"),
    view(Op::Window, "window"),
    view(Op::Pad, "pad"),
    view(Op::Concat, "concat", 2),
    view(Op::Detach, "detach"),
    OpInfo{Op::Reduce, "reduce"},
    OpInfo{Op::ArgReduce, "argreduce"},
    OpInfo{Op::Contract, "contract"},
    OpInfo{Op::Scan, "scan"},
    OpInfo{Op::Sort, "sort"},
    OpInfo{Op::Gather, "gather", OpKind::Other, 0, Any, 4},
    OpInfo{Op::Scatter, "scatter"},
    OpInfo{Op::Update, "update"},
    OpInfo{Op::Contiguous, "contiguous"},
    OpInfo{Op::Copy, "copy"},
    OpInfo{Op::Store, "store"},
};

static_assert(kOps.back().op == Op::Store);
static_assert(std::ranges::all_of(kOps,
                                  [](const OpInfo& row) {
                                    return &row == &kOps[static_cast<size_t>(row.op)];
                                  }),
              "the table lists the ops in the order of the enum");

}  // namespace

const OpInfo& info(Op op) { return kOps[static_cast<size_t>(op)]; }
std::span<const OpInfo> all_ops() { return kOps; }

bool accepts(Op op, DType dtype) {
  switch (info(op).accepts) {
    case Any:
      return true;
    case Numbers:
      return dtype != DType::Bool;
    case Floats:
      return is_floating(dtype);
    case Integers:
      return is_integer(dtype);
    case IntegersAndBool:
      return !is_floating(dtype);
    case Int64:
      return dtype == DType::Int64;
  }
  return false;
}

Bits identity_of(Op combiner, DType dtype) {
  switch (combiner) {
    case Op::Add:
      return 0;
    case Op::Mul:
      return to_bits(1, dtype);
    case Op::Maximum:
      return to_bits(lowest_value(dtype), dtype);
    case Op::Minimum:
      return to_bits(highest_value(dtype), dtype);
    default:
      internal_error("this op does not combine");
  }
}

}  // namespace frit::graph
