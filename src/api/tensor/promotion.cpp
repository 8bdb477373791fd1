#include "api/tensor/promotion.h"

#include <cmath>

#include "api/tensor/handle.h"
#include "api/tensor/sizes.h"
#include "graph/ir/build.h"
#include "graph/ir/fail.h"
#include "graph/ir/shape.h"

namespace frit::api {
namespace {

DType outrank(DType higher, DType lower) {
  return category_of(lower) > category_of(higher) ? lower : higher;
}

/// The first two tests settle the usual cases without allocating a shape.
void require_compatible(std::string_view op, const Shape& a, const Shape& b) {
  if (!graph::broadcasts_to(b, a) && !graph::broadcasts_to(a, b)) {
    graph::broadcast_shapes(op, a, b);
  }
}

graph::NodeRef size_that_fits(std::string_view op, const Dim& size, DType dtype) {
  Tensor value = wrap(graph::size(size));
  for (const auto& [low, high] :
       {std::pair<Dim, Dim>(graph::lowest_value(dtype).to<int64_t>(), size),
        {size, graph::highest_value(dtype).to<int64_t>()}}) {
    value = provided_at_most(
        value, low, high, "{}: the value {} does not fit {}: use a wider dtype", op, size, dtype);
  }
  return node_as(value, dtype);
}

}  // namespace

DType default_type(const Scalar& value) {
  return value.is_floating() ? DType::Float32 : value.is_integer() ? DType::Int64 : DType::Bool;
}

DType result_type(std::string_view op, std::initializer_list<Operand> operands) {
  // Bool gives way to every other dtype, so it also stands for a rank with no operand.
  DType with_axes = DType::Bool;
  DType without_axes = DType::Bool;
  DType numbers = DType::Bool;
  for (const Operand& operand : operands) {
    if (!operand.is_tensor()) {
      numbers = outrank(numbers, default_type(operand.scalar()));
      continue;
    }
    const graph::Node& node = peek(operand.tensor());
    DType& rank = node.shape.empty() ? without_axes : with_axes;
    rank = rank == DType::Bool ? node.dtype : promote_types(rank, node.dtype);
    for (const Operand& earlier : std::span(operands.begin(), &operand)) {
      if (earlier.is_tensor()) {
        require_compatible(op, peek(earlier.tensor()).shape, node.shape);
      }
    }
  }
  return is_floating(with_axes) ? with_axes : outrank(with_axes, outrank(without_axes, numbers));
}

bool fits(const Scalar& value, DType dtype) {
  if (is_floating(dtype)) {
    return true;
  }
  const Scalar lowest = graph::lowest_value(dtype);
  const Scalar highest = graph::highest_value(dtype);
  if (const Dim* size = value.symbolic()) {
    return dtype == DType::Int64 || (provably_at_most(lowest.to<int64_t>(), *size) &&
                                     provably_at_most(*size, highest.to<int64_t>()));
  }
  if (value.is_floating()) {
    const double whole = std::trunc(value.to<double>());
    return whole >= lowest.to<double>() && whole < highest.to<double>() + 1;
  }
  return value.to<int64_t>() >= lowest.to<int64_t>() &&
         value.to<int64_t>() <= highest.to<int64_t>();
}

graph::NodeRef fill_value(std::string_view op, const Operand& value, DType dtype) {
  if (!value.is_tensor() && dtype != DType::Bool && !fits(value.scalar(), dtype)) {
    if (const Dim* size = value.scalar().symbolic()) {
      return size_that_fits(op, *size, dtype);
    }
    const DType exact = value.scalar().is_floating() ? DType::Float64 : DType::Int64;
    fail("{}: the value {} does not fit {}: use a wider dtype", op,
         graph::format_bits(graph::to_bits(value.scalar(), exact), exact), dtype);
  }
  return node_as(value, dtype);
}

graph::NodeRef node_as(const Operand& operand, DType dtype) {
  if (!operand.is_tensor()) {
    const Dim* size = operand.scalar().symbolic();
    return size != nullptr ? graph::cast(graph::size(*size), dtype)
                           : graph::constant(operand.scalar(), dtype);
  }
  graph::NodeRef node = node_of(operand.tensor());
  if (node->dtype == dtype) {
    return node;
  }
  return graph::cast(node, dtype);
}

Tensor widen(const Operand& operand, DType dtype) {
  const DType wide = graph::compute_type(dtype);
  return operand.is_tensor() ? operand.tensor().to(wide) : wrap(node_as(operand, wide));
}

}  // namespace frit::api
