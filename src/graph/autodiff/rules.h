/// What the files of rules share. Each rule takes the arguments of `gradient_of`.
#pragma once

#include <concepts>
#include <utility>

#include "graph/autodiff/gradient.h"

namespace frit::graph {

NodeRef elementwise_gradient(const TapeEntry& entry, size_t operand, const NodeRef& cotangent);
/// Of a view or an update.
NodeRef view_gradient(const TapeEntry& entry, size_t operand, const NodeRef& cotangent);
NodeRef reduce_gradient(const TapeEntry& entry, const NodeRef& cotangent);
NodeRef scan_gradient(const TapeEntry& entry, const NodeRef& cotangent);
NodeRef contract_gradient(const TapeEntry& entry, size_t operand, const NodeRef& cotangent);
NodeRef scatter_gradient(const TapeEntry& entry, size_t operand, const NodeRef& cotangent);

NodeRef flip(const NodeRef& x, int axis);
NodeRef pad_axis(const NodeRef& x, int axis, const Padding& padding, const Scalar& fill = 0);

inline NodeRef filled(const Shape& shape, DType dtype, const Scalar& value) {
  return expand(constant(value, dtype), shape);
}

/// A node with operators, so that a rule reads as on paper. A number takes the other's dtype.
struct Formula : NodeRef {
  Formula(NodeRef node) : NodeRef(std::move(node)) {}
};

template <typename A, typename B>
concept FormulaOperands = std::same_as<A, Formula> || std::same_as<B, Formula>;

template <typename A, typename B>
std::vector<NodeRef> operand_pair(const A& a, const B& b) {
  if constexpr (std::is_arithmetic_v<A>) {
    return {constant(a, b->dtype), b};
  } else if constexpr (std::is_arithmetic_v<B>) {
    return {a, constant(b, a->dtype)};
  } else {
    return {a, b};
  }
}

inline Formula formula(Op op, const NodeRef& x) { return elementwise(op, {x}); }
template <typename A, typename B>
Formula formula(Op op, const A& a, const B& b) {
  return elementwise(op, operand_pair(a, b));
}

template <typename A, typename B>
Formula select(const NodeRef& condition, const A& if_true, const B& if_false) {
  std::vector<NodeRef> operands = operand_pair(if_true, if_false);
  operands.insert(operands.begin(), condition);
  return elementwise(Op::Select, std::move(operands));
}

inline Formula operator-(const Formula& x) { return formula(Op::Neg, x); }
inline Formula operator&(const Formula& a, const Formula& b) { return formula(Op::And, a, b); }
inline Formula operator|(const Formula& a, const Formula& b) { return formula(Op::Or, a, b); }
template <typename A, FormulaOperands<A> B>
Formula operator+(const A& a, const B& b) {
  return formula(Op::Add, a, b);
}
template <typename A, FormulaOperands<A> B>
Formula operator-(const A& a, const B& b) {
  return formula(Op::Sub, a, b);
}
template <typename A, FormulaOperands<A> B>
Formula operator*(const A& a, const B& b) {
  return formula(Op::Mul, a, b);
}
template <typename A, FormulaOperands<A> B>
Formula operator/(const A& a, const B& b) {
  return formula(Op::Div, a, b);
}
template <typename A, typename B>
Formula is_equal(const A& a, const B& b) {
  return formula(Op::Equal, a, b);
}
template <typename A, typename B>
Formula is_less(const A& a, const B& b) {
  return formula(Op::Less, a, b);
}

/// Whether x is the extreme that was found among others. A NaN always is.
inline Formula is_extreme(const NodeRef& x, const NodeRef& extreme) {
  return is_equal(x, extreme) | formula(Op::NotEqual, x, x);
}

}  // namespace frit::graph
