#include "frit/ops/counted.h"

#include "api/nn/layer.h"
#include "api/ops/primitive.h"
#include "frit/ops/creation.h"
#include "frit/ops/elementwise.h"
#include "frit/ops/indexing.h"
#include "frit/ops/reduction.h"
#include "frit/ops/sort.h"

namespace frit {
namespace {

Dim given_or(const std::optional<Dim>& count, const Tensor& found) {
  return count ? *count : Dim(found.item<int64_t>());
}

/// The first `count` positions at which a vector is true, and then its length.
Tensor positions_of(std::string_view op, const Tensor& mask, const Dim& count) {
  graph::check_shape(op, {count}, DType::Int64);
  // What is left out goes to one spare element.
  const Tensor targets = where(mask, clamp(cumsum(mask, 0) - 1, 0, count), count);
  return narrow(scatter(full({count + 1}, mask.numel()), 0, targets, arange(mask.numel())), 0, 0,
                count);
}

/// Elements of x, in row-major order, and zero for the position after the last.
Tensor take_or_zero(const Tensor& x, const Tensor& positions) {
  return take(pad(flatten(x), {0, 1}), clamp(positions, 0, x.numel()), 0);
}

Unique runs_of(std::string_view op, const Tensor& x, const std::optional<Dim>& given) {
  const Tensor before = narrow(pad(x, {1, 0}), 0, 0, x.numel());
  const Tensor starts = (x != before) | (arange(x.numel()) == 0);
  const Dim count = given_or(given, sum(starts));
  const Tensor edges = positions_of(op, starts, count + 1);
  const Tensor firsts = narrow(edges, 0, 0, count);
  return {take_or_zero(x, firsts), cumsum(starts, 0) - 1, narrow(edges, 0, 1, count) - firsts};
}

}  // namespace

Tensor nonzero(const Tensor& x) { return nonzero_static(x, given_or({}, count_nonzero(x))); }

Tensor nonzero_static(const Tensor& x, const Dim& count, const Dim& fill_value) {
  graph::check_shape("nonzero_static", {count, x.ndim()}, DType::Int64);
  if (x.ndim() == 0 || x.numel() == 0) {
    return full({count, x.ndim()}, fill_value, DType::Int64, x.device());
  }
  const Tensor found = positions_of("nonzero_static", flatten(x).to(DType::Bool), count);
  // Vectors have no division of 64-bit integers.
  Tensor rest = provably_at_most(x.numel(), INT32_MAX) ? found.to(DType::Int32) : found;
  std::vector<Tensor> columns(x.ndim());
  for (int axis = x.ndim() - 1; axis > 0; --axis) {
    const Dim extent = max(x.size(axis), 1);
    const Tensor outer = trunc_divide(rest, extent);
    columns[axis] = rest - outer * extent;
    rest = outer;
  }
  columns[0] = rest;
  return where(unsqueeze(found == x.numel(), 1), fill_value, stack(columns, 1).to(DType::Int64));
}

Tensor masked_select(const Tensor& x, const Tensor& mask, const std::optional<Dim>& count) {
  const std::string_view op = "masked_select";
  if (mask.dtype() != DType::Bool) {
    fail("{}: the mask is bool, not {}: compare it with zero", op, mask.dtype());
  }
  const Shape shape = graph::broadcast_shapes(op, x.shape(), mask.shape());
  const Tensor picked = flatten(expand(mask, shape));
  return take_or_zero(expand(x, shape), positions_of(op, picked, given_or(count, sum(picked))));
}

Unique unique(const Tensor& x, const std::optional<Dim>& count) {
  const Tensor order = argsort(flatten(x));
  Unique runs = runs_of("unique", take(x, order), count);
  runs.inverse = reshape(scatter(zeros_like(order), 0, order, runs.inverse), x.shape());
  return runs;
}

Unique unique_consecutive(const Tensor& x, const std::optional<Dim>& count) {
  Unique runs = runs_of("unique_consecutive", flatten(x), count);
  runs.inverse = reshape(runs.inverse, x.shape());
  return runs;
}

Tensor bincount(const Tensor& x, const std::optional<Tensor>& weights, const Dim& minlength,
                const std::optional<Dim>& count) {
  if (x.ndim() != 1 || !is_integer(x.dtype()) || api::surely_less(minlength, 0)) {
    fail("bincount: takes a vector of integers and a length of 0 or more, not {} {} and {}",
         x.dtype(), x.shape(), minlength);
  }
  Tensor shares = ones_like(x, DType::Int64);
  if (weights) {
    api::require_shape("bincount", "weights", *weights, x.shape());
    shares = weights->to(weights->dtype() == DType::Float32 ? DType::Float32 : DType::Float64);
  }
  const Tensor bins = checked(x, x >= 0, "bincount: a number is negative").to(DType::Int64);
  const Dim length = max(given_or(count, max(pad(bins + 1, {0, 1}))), count ? Dim(0) : minlength);
  const Tensor totals = zeros({length + 1}, shares.dtype());
  return narrow(scatter_add(totals, 0, clamp(bins, 0, length), shares), 0, 0, length);
}

}  // namespace frit
