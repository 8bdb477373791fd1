/// The elementwise ops of several operands.

#include "api/nn/layer.h"
#include "api/ops/primitive.h"
#include "api/transforms/gradient.h"
#include "frit/ops/activation.h"
#include "frit/ops/elementwise.h"
#include "frit/ops/reduction.h"

namespace frit {
namespace {

using graph::Op;

Tensor apply_as(std::string_view op, Op primitive, const Operand& a, const Operand& b,
                DType dtype) {
  return api::apply(op, primitive, api::node_as(a, dtype), api::node_as(b, dtype));
}

Tensor promoted(std::string_view op, Op primitive, const Operand& a, const Operand& b) {
  return apply_as(op, primitive, a, b, api::result_type(op, {a, b}));
}

/// A number, or a 0-d tensor of another dtype, which would lose digits or overflow as a `dtype`.
bool is_foreign_number(const Operand& operand, DType dtype) {
  return !operand.is_tensor() ||
         (operand.tensor().ndim() == 0 && operand.tensor().dtype() != dtype);
}

/// A single factor or divisor meets 16-bit floats in float32, so that `x * 1e5` overflows only if
/// it must. As in PyTorch, other ops round it first.
DType scaling_type(const Operand& a, const Operand& b, DType dtype) {
  return !a.is_tensor() || is_foreign_number(b, dtype) ? graph::compute_type(dtype) : dtype;
}

Tensor scaled(std::string_view op, Op primitive, const Operand& a, const Operand& b, DType dtype) {
  const DType wide = scaling_type(a, b, dtype);
  return wide == dtype ? apply_as(op, primitive, a, b, dtype)
                       : apply_as(op, primitive, a, b, wide).to(dtype);
}

DType floating_result(std::string_view op, std::initializer_list<Operand> operands) {
  return api::floating_type(api::result_type(op, operands));
}

/// Applies a formula in float32 or wider, and rounds its result once.
template <typename Formula, typename... Operands>
Tensor composite(std::string_view op, const Formula& formula, const Operands&... operands) {
  const DType dtype = floating_result(op, {operands...});
  return formula(api::widen(operands, dtype)...).to(dtype);
}

/// A bound that wrapped would be another bound, so a number must fit.
Tensor extremum(std::string_view op, Op primitive, const Operand& a, const Operand& b,
                DType dtype) {
  return api::apply(op, primitive, api::fill_value(op, a, dtype), api::fill_value(op, b, dtype));
}

bool would_wrap(const Operand& operand, DType dtype) {
  return !operand.is_tensor() && !api::fits(operand.scalar(), dtype);
}

Tensor shift(std::string_view op, Op primitive, const Operand& a, const Operand& count) {
  constexpr int kEveryBitOut = 64;
  const DType dtype = api::result_type(op, {a, count});
  if (const Dim* size = count.scalar().symbolic()) {
    return apply_as(op, primitive, a, min(max(*size, -1), kEveryBitOut), dtype);
  }
  return apply_as(op, primitive, a, would_wrap(count, dtype) ? kEveryBitOut : count, dtype);
}

Tensor compare(std::string_view op, Op primitive, const Operand& a, const Operand& b) {
  const DType dtype = api::result_type(op, {a, b});
  const bool wraps = would_wrap(a, dtype) || would_wrap(b, dtype);
  return apply_as(op, primitive, a, b, wraps ? DType::Int64 : dtype);
}

Tensor logical(std::string_view op, Op primitive, const Operand& a, const Operand& b) {
  api::result_type(op, {a, b});
  return apply_as(op, primitive, a, b, DType::Bool);
}

/// The powers that PyTorch also takes without calling pow. Undefined for the others.
Tensor simple_power(const Tensor& x, double exponent) {
  if (exponent == 1 || exponent == 2 || exponent == 3) {
    return exponent == 1 ? x : exponent == 2 ? x * x : x * x * x;
  }
  if (exponent == 0.5) {
    return sqrt(x);
  }
  if (exponent == -0.5 || exponent == -1 || exponent == -2) {
    return reciprocal(simple_power(x, -exponent));
  }
  return {};
}

/// The primitives give 0 for an integer divided by zero, which PyTorch refuses.
Tensor divided(std::string_view op, Op primitive, const Operand& a, const Operand& b) {
  const DType dtype = api::result_type(op, {a, b});
  if (is_floating(dtype)) {
    if (primitive == Op::Div) {
      return trunc(apply_as(op, primitive, a, b, scaling_type(a, b, dtype))).to(dtype);
    }
    return primitive == Op::FloorDiv ? scaled(op, primitive, a, b, dtype)
                                     : promoted(op, primitive, a, b);
  }
  constexpr std::string_view kZero = "{}: integer division by zero";
  Tensor divisor = api::wrap(api::node_as(b, dtype));
  const std::optional<Dim> known = graph::known_value(api::peek(divisor));
  if (known && !known->is_constant()) {
    divisor = api::provided_at_most(divisor, 1, max(*known, -*known), kZero, op);
  } else if (!known || known == 0) {
    divisor = checked(divisor, divisor.to(DType::Bool), fmt::format(kZero, op));
  }
  return apply_as(op, primitive, a, divisor, dtype);
}

void require_mask(std::string_view op, std::string_view role, const Tensor& mask) {
  if (mask.dtype() != DType::Bool) {
    fail("{}: the {} is bool, not {}: compare it with zero", op, role, mask.dtype());
  }
}

Tensor choose(std::string_view op, const Tensor& condition, const Operand& if_true,
              const Operand& if_false, DType dtype) {
  return api::apply(op, Op::Select, api::node_of(condition), api::fill_value(op, if_true, dtype),
                    api::fill_value(op, if_false, dtype));
}

}  // namespace

Tensor add(const Operand& a, const Operand& b) { return promoted("add", Op::Add, a, b); }
Tensor sub(const Operand& a, const Operand& b) { return promoted("sub", Op::Sub, a, b); }
Tensor mul(const Operand& a, const Operand& b) {
  return scaled("mul", Op::Mul, a, b, api::result_type("mul", {a, b}));
}

Tensor div(const Operand& a, const Operand& b) {
  return scaled("div", Op::Div, a, b, floating_result("div", {a, b}));
}

Tensor floor_divide(const Operand& a, const Operand& b) {
  return divided("floor_divide", Op::FloorDiv, a, b);
}

Tensor trunc_divide(const Operand& a, const Operand& b) {
  return divided("trunc_divide", Op::Div, a, b);
}

Tensor remainder(const Operand& a, const Operand& b) {
  return divided("remainder", Op::Remainder, a, b);
}

Tensor fmod(const Operand& a, const Operand& b) { return divided("fmod", Op::Fmod, a, b); }

Tensor pow(const Operand& base, const Operand& exponent) {
  const DType dtype = api::result_type("pow", {base, exponent});
  if (exponent.is_tensor()) {
    return apply_as("pow", Op::Pow, base, exponent, dtype);
  }
  constexpr std::string_view kNegative =
      "pow: cannot raise {} to the negative power {}: make either one floating";
  Tensor wide = api::widen(base, dtype);
  if (const Dim* size = exponent.scalar().symbolic()) {
    wide =
        is_floating(dtype) ? wide : api::provided_at_most(wide, 0, *size, kNegative, dtype, *size);
  } else {
    const auto power = exponent.scalar().to<double>();
    if (!is_floating(dtype) && power < 0) {
      fail(kNegative, dtype, power);
    }
    if (const Tensor simple = simple_power(wide, power); simple.defined()) {
      return simple.to(dtype);
    }
  }
  const Tensor rounded = api::wrap(api::fill_value("pow", exponent, dtype));
  return apply_as("pow", Op::Pow, wide, rounded, wide.dtype()).to(dtype);
}

Tensor atan2(const Operand& a, const Operand& b) {
  return apply_as("atan2", Op::Atan2, a, b, floating_result("atan2", {a, b}));
}

Tensor hypot(const Operand& a, const Operand& b) {
  const auto formula = [](const Tensor& x, const Tensor& y) {
    const Tensor longer = maximum(abs(x), abs(y));
    const Tensor ratio = where(longer == 0, 0, minimum(abs(x), abs(y)) / longer);
    // An infinite side wins even over NaN.
    const Tensor length = where(isinf(x) | isinf(y), graph::highest_value(x.dtype()),
                                longer * sqrt(ratio * ratio + 1));
    return api::with_gradients(length, {x, y}, [=](const Tensor& g, const Tensor& result) {
      return std::vector{g * (x / result), g * (y / result)};
    });
  };
  return composite("hypot", formula, a, b);
}

Tensor logaddexp(const Operand& a, const Operand& b) {
  const auto formula = [](const Tensor& x, const Tensor& y) {
    // Equal infinities have no difference to take.
    const Tensor total = maximum(x, y) + log1p(exp(where(x == y, 0, -abs(x - y))));
    return api::with_gradients(total, {x, y}, [=](const Tensor& g, const Tensor& /*result*/) {
      return std::vector{g * sigmoid(x - y), g * sigmoid(y - x)};
    });
  };
  return composite("logaddexp", formula, a, b);
}

Tensor copysign(const Operand& a, const Operand& b) {
  const auto formula = [](const Tensor& x, const Tensor& y) {
    const Tensor magnitude = abs(x);
    return where(signbit(y), -magnitude, magnitude);
  };
  return composite("copysign", formula, a, b);
}

Tensor lerp(const Operand& start, const Operand& end, const Operand& weight) {
  const auto formula = [](const Tensor& from, const Tensor& to, const Tensor& share) {
    const Tensor near_start = abs(share) < 0.5;
    return where(near_start, from, to) + where(near_start, share, share - 1) * (to - from);
  };
  return composite("lerp", formula, start, end, weight);
}

Tensor maximum(const Operand& a, const Operand& b) {
  return extremum("maximum", Op::Maximum, a, b, api::result_type("maximum", {a, b}));
}

Tensor minimum(const Operand& a, const Operand& b) {
  return extremum("minimum", Op::Minimum, a, b, api::result_type("minimum", {a, b}));
}

Tensor clamp(const Tensor& x, const std::optional<Operand>& low,
             const std::optional<Operand>& high) {
  if (!low && !high) {
    fail("clamp: needs a low bound, a high bound or both");
  }
  const DType dtype = api::result_type("clamp", {x, low.value_or(x), high.value_or(x)});
  const Tensor raised = low ? extremum("clamp", Op::Maximum, x, *low, dtype) : x;
  Tensor clamped = high ? extremum("clamp", Op::Minimum, raised, *high, dtype) : raised;
  if ((low && low->is_tensor()) || (high && high->is_tensor())) {
    return clamped;
  }
  // A number takes no share of the gradient at a tie, and leaves none.
  return api::with_gradient(clamped, x, [=](const Tensor& g, const Tensor& /*x*/, const Tensor& y) {
    const Tensor above = low ? where(y > *low, g, 0) : g;
    return high ? where(y < *high, above, 0) : above;
  });
}

Tensor where(const Tensor& condition, const Operand& if_true, const Operand& if_false) {
  require_mask("where", "condition", condition);
  // Being bool, the condition has no say in the dtype.
  return choose("where", condition, if_true, if_false,
                api::result_type("where", {condition, if_true, if_false}));
}

Tensor masked_fill(const Tensor& x, const Tensor& mask, const Operand& value) {
  const std::string_view op = "masked_fill";
  require_mask(op, "mask", mask);
  api::require_broadcast(op, "mask", mask, x.shape());
  if (value.is_tensor()) {
    api::require_broadcast(op, "value", value.tensor(), x.shape());
  }
  return choose(op, mask, value, x, x.dtype());
}

Tensor checked(const Tensor& x, const Tensor& condition, const std::string& message) {
  require_mask("checked", "condition", condition);
  api::require_broadcast("checked", "condition", condition, x.shape());
  return where(api::wrap(graph::require(api::node_of(condition), message)), x, false);
}

Tensor bitwise_and(const Operand& a, const Operand& b) {
  return promoted("bitwise_and", Op::And, a, b);
}

Tensor bitwise_or(const Operand& a, const Operand& b) {
  return promoted("bitwise_or", Op::Or, a, b);
}

Tensor bitwise_xor(const Operand& a, const Operand& b) {
  return promoted("bitwise_xor", Op::Xor, a, b);
}

Tensor left_shift(const Operand& a, const Operand& b) {
  return shift("left_shift", Op::ShiftLeft, a, b);
}

Tensor right_shift(const Operand& a, const Operand& b) {
  return shift("right_shift", Op::ShiftRight, a, b);
}

Tensor equal(const Operand& a, const Operand& b) { return compare("equal", Op::Equal, a, b); }

Tensor not_equal(const Operand& a, const Operand& b) {
  return compare("not_equal", Op::NotEqual, a, b);
}

Tensor less(const Operand& a, const Operand& b) { return compare("less", Op::Less, a, b); }
Tensor greater(const Operand& a, const Operand& b) { return compare("greater", Op::Less, b, a); }

Tensor less_equal(const Operand& a, const Operand& b) {
  return compare("less_equal", Op::LessEqual, a, b);
}

Tensor greater_equal(const Operand& a, const Operand& b) {
  return compare("greater_equal", Op::LessEqual, b, a);
}

Tensor logical_and(const Operand& a, const Operand& b) {
  return logical("logical_and", Op::And, a, b);
}

Tensor logical_or(const Operand& a, const Operand& b) {
  return logical("logical_or", Op::Or, a, b);
}

Tensor logical_xor(const Operand& a, const Operand& b) {
  return logical("logical_xor", Op::Xor, a, b);
}

Tensor isclose(const Operand& a, const Operand& b, double rtol, double atol, bool equal_nan) {
  if (!(rtol >= 0 && atol >= 0)) {
    fail("isclose: the tolerances cannot be negative, and are {} and {}", rtol, atol);
  }
  const DType common = api::result_type("isclose", {a, b});
  if (!is_floating(common) && rtol == 0 && atol == 0) {
    return equal(a, b);  // float64 cannot tell large neighbours apart
  }
  const DType dtype = is_floating(common) ? common : DType::Float64;
  // A number is rounded to the dtype first, so that what is equal is also close.
  const Tensor x = api::widen(api::wrap(api::node_as(a, dtype)), dtype);
  const Tensor y = api::widen(api::wrap(api::node_as(b, dtype)), dtype);
  const Tensor distance = abs(x - y);
  const Tensor close = (x == y) | (isfinite(distance) & (distance <= abs(y) * rtol + atol));
  return equal_nan ? close | (isnan(x) & isnan(y)) : close;
}

bool allclose(const Operand& a, const Operand& b, double rtol, double atol, bool equal_nan) {
  return all(isclose(a, b, rtol, atol, equal_nan)).item<bool>();
}

bool array_equal(const Tensor& a, const Tensor& b) {
  if (api::peek(a).is_traced() || api::peek(b).is_traced()) {
    eval(a, b);  // It throws. Even the shapes may be equal in some runs only.
  }
  return a.shape() == b.shape() && all(a == b).item<bool>();
}

}  // namespace frit
