#include "graph/autodiff/gradient.h"

#include "graph/autodiff/rules.h"
#include "graph/ir/fail.h"
#include "graph/ir/graph.h"

namespace frit::graph {
namespace {

NodeRef gather_gradient(const TapeEntry& entry, const NodeRef& cotangent) {
  const Node& source = *entry.operands[0];
  return scatter(Op::Add, filled(source.shape, source.dtype, 0), cotangent,
                 {entry.operands.begin() + 1, entry.operands.end()},
                 entry.result->attributes.wrap_negative);
}

[[noreturn]] void fail_without_rule(std::string_view op, const OriginRef& origin) {
  fail(
      "{}: has no gradient, but the result that is differentiated depends on it{}{}: apply it to "
      "detach(x) to treat its result as a constant",
      op, origin ? " in " : "", describe(origin));
}

}  // namespace

NodeRef gradient_of(const TapeEntry& entry, size_t operand, const NodeRef& cotangent) {
  const Node& result = *entry.result;
  const bool is_float = is_floating(entry.operands[operand]->dtype);
  // The only integers on a tape hold the bits of floats.
  if (result.op == Op::Bitcast || (result.op == Op::Cast && !is_float)) {
    fail_without_rule("bitcast", result.origin);
  }
  if (!is_float) {
    return {};
  }
  switch (result.op) {
    case Op::Cast:
    case Op::Contiguous:
    case Op::Copy:
      return cotangent;
    case Op::Reduce:
      return reduce_gradient(entry, cotangent);
    case Op::Scan:
      return scan_gradient(entry, cotangent);
    case Op::Contract:
      return contract_gradient(entry, operand, cotangent);
    case Op::Gather:
      return gather_gradient(entry, cotangent);
    case Op::Scatter:
      return scatter_gradient(entry, operand, cotangent);
    default:
      break;
  }
  if (is_view(result.op) || result.op == Op::Update) {
    return view_gradient(entry, operand, cotangent);
  }
  if (!is_elementwise(result.op)) {
    fail_without_rule(display_name(result), result.origin);
  }
  return elementwise_gradient(entry, operand, cotangent);
}

NodeRef fit_gradient(const NodeRef& gradient, const Primitive& x) {
  const int added = gradient->shape.rank() - x.shape.rank();
  std::vector<int> stretched;
  for (int axis = 0; axis < gradient->shape.rank(); ++axis) {
    if (gradient->shape[axis] != 1 && (axis < added || x.shape[axis - added] == 1)) {
      stretched.push_back(axis);
    }
  }
  return copy(cast(reshape(reduce(Op::Add, gradient, stretched), x.shape), x.dtype), x.device);
}

}  // namespace frit::graph
