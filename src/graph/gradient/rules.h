/// What the files of rules share. Each rule takes the arguments of `gradient_of`.
#pragma once

#include <concepts>
#include <utility>

#include "graph/gradient.h"

namespace frit::graph {

NodeRef elementwise_gradient(const Step& step, size_t operand, const NodeRef& cotangent);
/// Of a view or an update.
NodeRef view_gradient(const Step& step, size_t operand, const NodeRef& cotangent);
NodeRef reduce_gradient(const Step& step, const NodeRef& cotangent);
NodeRef scan_gradient(const Step& step, const NodeRef& cotangent);
NodeRef contract_gradient(const Step& step, size_t operand, const NodeRef& cotangent);
NodeRef scatter_gradient(const Step& step, size_t operand, const NodeRef& cotangent);

NodeRef flip(const NodeRef& x, int axis);
NodeRef pad_axis(const NodeRef& x, int axis, const Padding& padding, const Scalar& fill = 0);

inline NodeRef filled(const Shape& shape, DType dtype, const Scalar& value) {
  return expand(constant(value, dtype), shape);
}

/// A node with operators, so that a rule reads as its formula. A number takes the other's dtype.
struct Term : NodeRef {
  Term(NodeRef node) : NodeRef(std::move(node)) {}
};

template <typename A, typename B>
concept TermOperands = std::same_as<A, Term> || std::same_as<B, Term>;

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

inline Term term(Op op, const NodeRef& x) { return elementwise(op, {x}); }
template <typename A, typename B>
Term term(Op op, const A& a, const B& b) {
  return elementwise(op, operand_pair(a, b));
}

template <typename A, typename B>
Term select(const NodeRef& condition, const A& if_true, const B& if_false) {
  std::vector<NodeRef> operands = operand_pair(if_true, if_false);
  operands.insert(operands.begin(), condition);
  return elementwise(Op::Select, std::move(operands));
}

inline Term operator-(const Term& x) { return term(Op::Neg, x); }
inline Term operator&(const Term& a, const Term& b) { return term(Op::And, a, b); }
inline Term operator|(const Term& a, const Term& b) { return term(Op::Or, a, b); }
template <typename A, TermOperands<A> B>
Term operator+(const A& a, const B& b) {
  return term(Op::Add, a, b);
}
template <typename A, TermOperands<A> B>
Term operator-(const A& a, const B& b) {
  return term(Op::Sub, a, b);
}
template <typename A, TermOperands<A> B>
Term operator*(const A& a, const B& b) {
  return term(Op::Mul, a, b);
}
template <typename A, TermOperands<A> B>
Term operator/(const A& a, const B& b) {
  return term(Op::Div, a, b);
}
template <typename A, typename B>
Term is_equal(const A& a, const B& b) {
  return term(Op::Equal, a, b);
}
template <typename A, typename B>
Term is_less(const A& a, const B& b) {
  return term(Op::Less, a, b);
}

/// Whether x is the extreme that was found among others. A NaN always is.
inline Term is_extreme(const NodeRef& x, const NodeRef& extreme) {
  return is_equal(x, extreme) | term(Op::NotEqual, x, x);
}

}  // namespace frit::graph
