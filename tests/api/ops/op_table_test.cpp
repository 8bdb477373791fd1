/// Every core op against the reference evaluator, over dtypes, layouts, broadcasts and sizes, and
/// its gradient against finite differences.

#include <algorithm>
#include <cmath>
#include <span>

#include "api/finite_differences.h"
#include "frit/frit.h"
#include "graph/ir/fail.h"
#include "support/support.h"

namespace frit::test {
namespace {

/// Two operands of one dtype that broadcast together, and positions on the last axis of the first.
struct Inputs {
  Tensor a;
  Tensor b;
  Tensor indices;
};
using In = const Inputs&;

enum class Takes : uint8_t { Any, Numbers, Floats, Integers, IntegersAndBool };

struct Row {
  std::string_view name;
  Takes takes;
  Tensor (*apply)(In);
  /// The shortest last axis that the op is defined for.
  int shortest = 0;
};

template <Tensor (*Function)(const Tensor&)>
Tensor unary(In in) {
  return Function(in.a);
}

template <Tensor (*Function)(const Operand&, const Operand&)>
Tensor binary(In in) {
  return Function(in.a, in.b);
}

template <Tensor (*Function)(const Operand&, const Operand&)>
Tensor division(In in) {
  return Function(in.a, is_floating(in.b.dtype()) ? in.b : where(in.b == 0, 1, in.b));
}

template <Tensor (*Function)(const Tensor&, const Axes&, bool), int Axis = -1>
Tensor reduction(In in) {
  return Function(in.a, Axis, false);
}

template <Tensor (*Function)(const Tensor&, int), int Axis = -1>
Tensor scan(In in) {
  return Function(in.a, Axis);
}

template <DType Target>
Tensor converted(In in) {
  return in.a.to(Target);
}

template <ScatterReduce Reduce>
Tensor scattered(In in) {
  return scatter_reduce(in.a, -1, in.indices, flip(in.a), Reduce, false);
}

using enum Takes;

constexpr auto kOps = std::to_array<Row>({
    {"neg", Numbers, unary<neg>},
    {"abs", Numbers, unary<abs>},
    {"sign", Any, unary<sign>},
    {"square", Any, unary<square>},
    {"floor", Floats, unary<floor>},
    {"ceil", Floats, unary<ceil>},
    {"trunc", Floats, unary<trunc>},
    {"round", Floats, unary<round>},
    {"frac", Floats, unary<frac>},
    {"nan_to_num", Floats, [](In in) { return nan_to_num(in.a); }},
    {"sqrt", Any, unary<sqrt>},
    {"reciprocal", Any, unary<reciprocal>},
    {"rsqrt", Floats, unary<rsqrt>},
    {"exp", Floats, unary<exp>},
    {"exp2", Floats, unary<exp2>},
    {"expm1", Floats, unary<expm1>},
    {"log", Floats, unary<log>},
    {"log2", Floats, unary<log2>},
    {"log10", Floats, unary<log10>},
    {"log1p", Floats, unary<log1p>},
    {"sin", Floats, unary<sin>},
    {"cos", Floats, unary<cos>},
    {"tan", Floats, unary<tan>},
    {"asin", Floats, unary<asin>},
    {"acos", Floats, unary<acos>},
    {"atan", Floats, unary<atan>},
    {"sinh", Floats, unary<sinh>},
    {"cosh", Floats, unary<cosh>},
    {"tanh", Floats, unary<tanh>},
    {"asinh", Floats, unary<asinh>},
    {"acosh", Floats, unary<acosh>},
    {"atanh", Floats, unary<atanh>},
    {"erf", Floats, unary<erf>},
    {"erfc", Floats, unary<erfc>},
    {"lgamma", Floats, unary<lgamma>},
    {"isnan", Any, unary<isnan>},
    {"isinf", Any, unary<isinf>},
    {"isfinite", Any, unary<isfinite>},
    {"signbit", Integers, unary<signbit>},
    {"logical_not", Any, unary<logical_not>},
    {"bitwise_not", IntegersAndBool, unary<bitwise_not>},
    {"to bool", Any, converted<DType::Bool>},
    {"to int8", Any, converted<DType::Int8>},
    {"to int16", Any, converted<DType::Int16>},
    {"to int32", Any, converted<DType::Int32>},
    {"to int64", Any, converted<DType::Int64>},
    {"to uint8", Any, converted<DType::UInt8>},
    {"to float16", Any, converted<DType::Float16>},
    {"to bfloat16", Any, converted<DType::BFloat16>},
    {"to float32", Any, converted<DType::Float32>},
    {"to float64", Any, converted<DType::Float64>},
    {"add", Any, binary<add>},
    {"sub", Numbers, binary<sub>},
    {"mul", Any, binary<mul>},
    {"div", Any, binary<div>},
    {"floor_divide", Numbers, division<floor_divide>},
    {"trunc_divide", Numbers, division<trunc_divide>},
    {"remainder", Numbers, division<remainder>},
    {"fmod", Numbers, division<fmod>},
    {"pow", Numbers, binary<pow>},
    {"atan2", Floats, binary<atan2>},
    {"hypot", Floats, binary<hypot>},
    {"logaddexp", Floats, binary<logaddexp>},
    {"maximum", Any, binary<maximum>},
    {"minimum", Any, binary<minimum>},
    {"fmax", Any, [](In in) { return fmax(in.a, in.b); }},
    {"equal", Any, binary<equal>},
    {"not_equal", Any, binary<not_equal>},
    {"less", Any, binary<less>},
    {"less_equal", Any, binary<less_equal>},
    {"greater", Any, binary<greater>},
    {"greater_equal", Any, binary<greater_equal>},
    {"logical_and", Any, binary<logical_and>},
    {"logical_or", Any, binary<logical_or>},
    {"logical_xor", Any, binary<logical_xor>},
    {"bitwise_and", IntegersAndBool, binary<bitwise_and>},
    {"bitwise_or", IntegersAndBool, binary<bitwise_or>},
    {"bitwise_xor", IntegersAndBool, binary<bitwise_xor>},
    {"left_shift", Integers, binary<left_shift>},
    {"right_shift", Integers, binary<right_shift>},
    {"times a number", Any, [](In in) { return in.a * 0.7; }},
    {"modulo a number", Numbers, [](In in) { return in.a % 3; }},
    {"cube", Any, [](In in) { return pow(in.a, 3); }},
    {"copysign", Any, [](In in) { return copysign(in.a, nan_to_num(in.b)); }},
    {"lerp", Floats, [](In in) { return lerp(in.a, in.b, in.a); }},
    {"clamp", Any, [](In in) { return clamp(in.a, 1, in.b); }},
    {"where", Any, [](In in) { return where(in.a < in.b, in.a, in.b); }},
    {"isclose", Any, [](In in) { return isclose(in.a, in.b, 0.5, 0.25); }},

    {"sum", Any, reduction<sum>},
    {"sum of columns", Any, reduction<sum, 0>},
    {"sum of all", Any, [](In in) { return sum(in.a); }},
    {"prod", Any, reduction<prod>},
    {"max", Any, reduction<max>, 1},
    {"min of columns", Any, reduction<min, 0>},
    {"argmax", Any, reduction<argmax>, 1},
    {"argmin of columns", Any, reduction<argmin, 0>},
    {"argmin of all", Any, [](In in) { return argmin(in.a); }, 1},
    {"any", Any, reduction<any>},
    {"all", Any, reduction<all>},
    {"count_nonzero", Any, reduction<count_nonzero>},
    {"mean", Any, reduction<mean>},
    {"var", Floats, [](In in) { return var(in.a, -1, false, 0); }},
    {"logsumexp", Floats, reduction<logsumexp>},
    {"norm", Floats, reduction<norm>},
    {"cumsum", Any, scan<cumsum>},
    {"cumprod of columns", Any, scan<cumprod, 0>},
    {"cummax", Any, scan<cummax>},
    {"cummin of columns", Any, scan<cummin, 0>},
    {"sort", Any, [](In in) { return sort(in.a); }},
    {"median", Numbers, [](In in) { return median(in.a, -1).values; }, 1},
    {"argsort of columns", Any, [](In in) { return argsort(in.a, 0, true); }},
    {"topk", Any, [](In in) { return topk(in.a, 2).indices; }, 2},

    {"flatten of a transpose", Any, [](In in) { return flatten(transpose(in.a)); }},
    {"flip", Any, [](In in) { return flip(in.a); }},
    {"roll", Any, [](In in) { return roll(in.a, 3, -1); }},
    {"tile", Any, [](In in) { return tile(in.a, {2}); }},
    {"repeat_interleave", Any, [](In in) { return repeat_interleave(in.a, 3, -1); }},
    {"unfold", Any, [](In in) { return unfold(in.a, -1, 3, 2); }, 3},
    {"diagonal", Any, [](In in) { return diagonal(in.a, 1); }},
    {"tril", Any, [](In in) { return tril(in.a, 1); }},
    {"stack", Any, [](In in) { return stack({in.a, flip(in.a)}, -1); }},
    {"pad", Any, [](In in) { return pad(in.a, {2, 1, 1, 0}, 1); }},
    {"reflecting pad", Any, [](In in) { return pad(in.a, {2, 1}, PadMode::Reflect); }, 3},
    {"slice", Any, [](In in) { return slice(in.a, -1, 1, {}, 2); }},
    {"narrow", Any, [](In in) { return narrow(in.a, -1, tensor(1), in.a.size(-1) - 1); }, 1},
    {"slice_update", Any,
     [](In in) { return slice_update(in.a, slice(in.a, -1, 1), -1, tensor(0)); }},

    {"take", Any, [](In in) { return take(in.a, -in.indices[0], -1); }},
    {"gather", Any, [](In in) { return gather(in.a, -1, in.indices); }},
    {"scatter", Any, [](In in) { return scatter(in.a, -1, in.indices, flip(in.a)); }},
    {"index_add", Any, [](In in) { return index_add(in.a, -1, in.indices[0], in.a); }},
    {"masked_scatter", Any, [](In in) { return masked_scatter(in.a, in.indices > 2, flip(in.a)); },
     1},
    {"scatter_reduce mean", Numbers, scattered<ScatterReduce::Mean>},
    {"scatter_reduce max", Any, scattered<ScatterReduce::Max>},
});

bool accepts(Takes takes, DType dtype) {
  switch (takes) {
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
  }
  return false;
}

struct Case {
  Shape a;
  Shape b;
  InputOptions options = {};
};

/// A view of a pending tensor goes through the compiler, and does not merely change strides.
Inputs inputs_for(const Case& test, DType dtype) {
  const auto last = static_cast<double>(test.a.back().value() - 1);
  return {pending(random_input(test.a, dtype, test.options)),
          pending(random_input(test.b, dtype, test.options)),
          random_input(test.a, DType::Int64,
                       {.low = 0, .high = last, .striding = test.options.striding})};
}

/// Runs each op once, on the first of the dtypes that it takes. Ops that are evaluated together
/// share kernels, which spares most of the compiles.
void expect_ops_match(const Case& test, const std::vector<DType>& dtypes) {
  constexpr size_t kOpsPerEvaluation = 16;
  std::vector<Inputs> inputs;
  inputs.reserve(dtypes.size());
  for (const DType dtype : dtypes) {
    inputs.push_back(inputs_for(test, dtype));
  }
  std::vector<Tensor> results;
  std::string names;
  for (const Row& row : kOps) {
    const auto chosen =
        std::ranges::find_if(inputs, [&](In in) { return accepts(row.takes, in.a.dtype()); });
    if (chosen != inputs.end() && test.a.back() >= row.shortest) {
      names += fmt::format("\nroot {} is {} of {}", results.size(), row.name, chosen->a.dtype());
      results.push_back(row.apply(*chosen));
    }
    if (results.size() == kOpsPerEvaluation || &row == &kOps.back()) {
      EXPECT_THAT(results, AllMatchReference()) << names;
      results.clear();
      names.clear();
    }
  }
}

/// Long enough for whole vectors and a tail, and with more rows than a reduction unrolls.
Shape matrix() { return {5, 37}; }

using OpsByDType = testing::TestWithParam<DType>;
TEST_P(OpsByDType, MatchTheReferenceOnOrdinaryAndSpecialValues) {
  for (const double share : {0.0, 0.3}) {
    expect_ops_match({matrix(), matrix(), {.special_share = share}}, {GetParam()});
  }
}
INSTANTIATE_TEST_SUITE_P(Table, OpsByDType, testing::ValuesIn(kAllDTypes),
                         testing::PrintToStringParamName());

using OpsByStriding = testing::TestWithParam<Striding>;
TEST_P(OpsByStriding, MatchTheReference) {
  expect_ops_match({matrix(), matrix(), {.striding = GetParam()}}, {DType::Float32, DType::Int32});
}
INSTANTIATE_TEST_SUITE_P(Table, OpsByStriding, testing::ValuesIn(kAllStridings));

using OpsByBroadcast = testing::TestWithParam<Shape>;
TEST_P(OpsByBroadcast, MatchTheReference) {
  expect_ops_match({matrix(), GetParam()}, {DType::Float32, DType::Int32});
}
INSTANTIATE_TEST_SUITE_P(Table, OpsByBroadcast,
                         testing::Values(Shape{}, Shape{37}, Shape{5, 1}, Shape{2, 1, 1}));

using OpsBySize = testing::TestWithParam<int>;
TEST_P(OpsBySize, MatchTheReference) {
  const Shape row{1, GetParam()};
  expect_ops_match({row, row}, {DType::Float32, DType::Int8});
}
INSTANTIATE_TEST_SUITE_P(Table, OpsBySize,
                         testing::Values(0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33),
                         testing::PrintToStringParamName());

/// Operands from the first of some ranges in which all of the function's results are finite.
Tensors inputs_in_domain(const Function& function) {
  Tensors inputs;
  for (const auto& [low, high] : {std::pair(-2.0, 2.0), {-0.9, 0.9}, {0.2, 2.0}, {1.1, 3.0}}) {
    inputs = {random_input({3, 6}, DType::Float64, {.low = low, .high = high}),
              random_input({6}, DType::Float64, {.low = low, .high = high})};
    if (std::ranges::all_of(values_of(function(inputs)),
                            [](double x) { return std::isfinite(x); })) {
      break;
    }
  }
  return inputs;
}

TEST(OpGradients, MatchFiniteDifferences) {
  const Tensor indices = random_input({3, 6}, DType::Int64, {.low = 0, .high = 5});
  for (const Row& row : kOps) {
    if (!accepts(row.takes, DType::Float64)) {
      continue;
    }
    SCOPED_TRACE(row.name);
    const Function function = [&](const Tensors& x) { return row.apply({x[0], x[1], indices}); };
    const Tensor any = zeros({3, 6}, DType::Float64);
    const DType dtype = function({any, any}).dtype();
    if (!is_floating(dtype)) {
      EXPECT_THAT([&] { vjp(function, Tensors{any, any}); }, ThrowsError("only floating"));
      continue;
    }
    const Tensors inputs = inputs_in_domain(function);
    EXPECT_TRUE(has_right_gradient(function, inputs));
    if (dtype == DType::Float64) {
      EXPECT_TRUE(has_right_gradient(derivative_of(function), inputs)) << "second derivative";
    }
  }
}

}  // namespace
}  // namespace frit::test
