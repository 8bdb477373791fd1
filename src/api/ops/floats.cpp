/// The elementwise ops that depend on how floats are represented.

#include <limits>

#include "api/tensor/promotion.h"
#include "api/transforms/gradient.h"
#include "frit/ops/elementwise.h"
#include "graph/ir/build.h"

namespace frit {
namespace {

/// `a` where it wins or `b` is NaN. As in PyTorch, it then takes all of the gradient, even in a
/// tie.
Tensor ignoring_nan(const Tensor& a, const Tensor& b, const Tensor& extreme) {
  return api::differentiated_as(where(isnan(a), b, where(isnan(b), a, extreme)),
                                [&] { return where((a == extreme) | isnan(b), a, b); });
}

}  // namespace

Tensor fmax(const Tensor& a, const Tensor& b) { return ignoring_nan(a, b, maximum(a, b)); }
Tensor fmin(const Tensor& a, const Tensor& b) { return ignoring_nan(a, b, minimum(a, b)); }

Tensor ldexp(const Tensor& x, const Tensor& exponent) {
  const DType dtype = api::floating_type(api::result_type("ldexp", {x, exponent}));
  const Tensor wide = api::widen(x, dtype);
  const auto power = [&](const Tensor& n) { return exp2(n.to(wide.dtype())); };
  if (is_floating(exponent.dtype())) {
    return (wide * power(exponent)).to(dtype);
  }
  // Three factors of at most this many doublings span every float, and none overflows.
  const int limit = dtype == DType::Float64 ? 1000 : 100;
  const Tensor whole = clamp(exponent.to(DType::Int64), -3 * limit, 3 * limit);
  const Tensor third = trunc_divide(whole, 3);
  const Tensor factor = power(third);
  return (wide * factor * factor * power(whole - 2 * third)).to(dtype);
}

// Floats of one sign are ordered as their bits are.
Tensor nextafter(const Operand& x, const Operand& toward) {
  const DType dtype = api::floating_type(api::result_type("nextafter", {x, toward}));
  const DType integer = graph::integer_of_same_size(dtype);
  const Tensor from = api::wrap(api::node_as(x, dtype));
  const Tensor to = api::wrap(api::node_as(toward, dtype));
  const Tensor bits = bitcast(from, integer);
  Tensor next = bitcast(where((from < to) == signbit(from), bits - 1, bits + 1), dtype);
  const Tensor least = bitcast(api::wrap(graph::constant(1, integer)), dtype);
  next = where(from == to, to, where(from == 0, copysign(least, to), next));
  next = where(isnan(from) | isnan(to), std::numeric_limits<double>::quiet_NaN(), next);
  return api::differentiated_as(next, [&] { return where(from == to, 0, from); });
}

}  // namespace frit
