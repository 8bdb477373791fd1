/// Elementwise ops, activations, creation and random numbers.

#include "binding.h"

namespace frit::python {
namespace {

using namespace nb::literals;

void bind_unary(nb::module_& module) {
  using Named = std::pair<const char*, Tensor (*)(const Tensor&)>;
  for (const auto& [name, op] : std::initializer_list<Named>{{"neg", neg},
                                                             {"abs", abs},
                                                             {"sign", sign},
                                                             {"floor", floor},
                                                             {"ceil", ceil},
                                                             {"trunc", trunc},
                                                             {"round", round},
                                                             {"frac", frac},
                                                             {"sqrt", sqrt},
                                                             {"rsqrt", rsqrt},
                                                             {"reciprocal", reciprocal},
                                                             {"exp", exp},
                                                             {"exp2", exp2},
                                                             {"expm1", expm1},
                                                             {"log", log},
                                                             {"log2", log2},
                                                             {"log10", log10},
                                                             {"log1p", log1p},
                                                             {"sin", sin},
                                                             {"cos", cos},
                                                             {"tan", tan},
                                                             {"asin", asin},
                                                             {"acos", acos},
                                                             {"atan", atan},
                                                             {"sinh", sinh},
                                                             {"cosh", cosh},
                                                             {"tanh", tanh},
                                                             {"asinh", asinh},
                                                             {"acosh", acosh},
                                                             {"atanh", atanh},
                                                             {"erf", erf},
                                                             {"erfc", erfc},
                                                             {"lgamma", lgamma},
                                                             {"bitwise_not", bitwise_not},
                                                             {"logical_not", logical_not},
                                                             {"isnan", isnan},
                                                             {"isinf", isinf},
                                                             {"signbit", signbit},
                                                             {"relu", relu},
                                                             {"sigmoid", sigmoid}}) {
    module.def(name, op, "x"_a);
  }
}

void bind_binary(nb::module_& module) {
  using Named = std::pair<const char*, Tensor (*)(const Operand&, const Operand&)>;
  for (const auto& [name, op] : std::initializer_list<Named>{{"add", add},
                                                             {"sub", sub},
                                                             {"mul", mul},
                                                             {"div", div},
                                                             {"atan2", atan2},
                                                             {"hypot", hypot},
                                                             {"logaddexp", logaddexp},
                                                             {"copysign", copysign},
                                                             {"nextafter", nextafter},
                                                             {"floor_divide", floor_divide},
                                                             {"trunc_divide", trunc_divide},
                                                             {"remainder", remainder},
                                                             {"fmod", fmod},
                                                             {"pow", pow},
                                                             {"maximum", maximum},
                                                             {"minimum", minimum},
                                                             {"bitwise_and", bitwise_and},
                                                             {"bitwise_or", bitwise_or},
                                                             {"bitwise_xor", bitwise_xor},
                                                             {"left_shift", left_shift},
                                                             {"right_shift", right_shift},
                                                             {"eq", eq},
                                                             {"ne", ne},
                                                             {"lt", lt},
                                                             {"le", le},
                                                             {"gt", gt},
                                                             {"ge", ge},
                                                             {"logical_and", logical_and},
                                                             {"logical_or", logical_or},
                                                             {"logical_xor", logical_xor}}) {
    module.def(name, op, "a"_a, "b"_a);
  }
}

void bind_with_settings(nb::module_& module) {
  module.def("bitcast", &bitcast, "x"_a, "dtype"_a)
      .def("nan_to_num", &nan_to_num, "x"_a, "nan"_a = 0.0, "posinf"_a = nb::none(),
           "neginf"_a = nb::none())
      .def("round", nb::overload_cast<const Tensor&, int>(&round), "x"_a, "decimals"_a)
      .def("fmax", &fmax, "a"_a, "b"_a)
      .def("fmin", &fmin, "a"_a, "b"_a)
      .def("ldexp", &ldexp, "x"_a, "exponent"_a)
      .def("elu", &elu, "x"_a, "alpha"_a, "scale"_a, "input_scale"_a)
      .def("lerp", &lerp, "start"_a, "end"_a, "weight"_a)
      .def("where", &where, "condition"_a, "if_true"_a, "if_false"_a)
      .def("checked", &checked, "x"_a, "condition"_a, "message"_a)
      .def("leaky_relu", &leaky_relu, "x"_a, "negative_slope"_a = 0.01)
      .def("gelu", &gelu, "x"_a, "approximate"_a = "none")
      .def("softplus", &softplus, "x"_a, "beta"_a = 1.0, "threshold"_a = 20.0);
}

void bind_creation(nb::module_& module) {
  using MaybeDType = std::optional<DType>;
  const auto dtype = "dtype"_a = DType::Float32;
  const auto any_dtype = "dtype"_a = nb::none();
  module
      .def(
          "tensor", [](const std::vector<int64_t>& values) { return tensor(values); },
          "values"_a.noconvert())
      .def(
          "tensor", [](const std::vector<double>& values) { return tensor(values); }, "values"_a)
      .def("zeros", nb::overload_cast<const Shape&, DType>(&zeros), "shape"_a, dtype)
      .def("ones", nb::overload_cast<const Shape&, DType>(&ones), "shape"_a, dtype)
      .def("full", nb::overload_cast<const Shape&, const Scalar&, MaybeDType>(&full), "shape"_a,
           "value"_a, any_dtype)
      .def("zeros_like", &zeros_like, "x"_a, any_dtype)
      .def("arange", nb::overload_cast<const Scalar&, MaybeDType>(&arange), "stop"_a, any_dtype)
      .def("arange",
           nb::overload_cast<const Scalar&, const Scalar&, const Scalar&, MaybeDType>(&arange),
           "start"_a, "stop"_a, "step"_a = 1, any_dtype)
      .def("linspace", &linspace, "start"_a, "stop"_a, "count"_a, dtype)
      .def("logspace", &logspace, "start"_a, "stop"_a, "count"_a, "base"_a, dtype)
      .def("tril", &tril, "x"_a, "diagonal"_a = 0)
      .def("triu", &triu, "x"_a, "diagonal"_a = 0);
}

void bind_random(nb::module_& module) {
  const auto dtype = "dtype"_a = DType::Float32;
  module.def("rand", nb::overload_cast<const Shape&, DType>(&rand), "shape"_a, dtype)
      .def("randn", nb::overload_cast<const Shape&, DType>(&randn), "shape"_a, dtype)
      .def("normal", nb::overload_cast<double, double, const Shape&, DType>(&normal), "mean"_a,
           "deviation"_a, "shape"_a, dtype)
      .def("normal", nb::overload_cast<const Operand&, const Operand&>(&normal), "mean"_a,
           "deviation"_a)
      .def("log_normal", &log_normal, "mean"_a, "deviation"_a, "shape"_a, dtype)
      .def("exponential", &exponential, "rate"_a, "shape"_a, dtype)
      .def("geometric", &geometric, "probability"_a, "shape"_a, dtype)
      .def("cauchy", &cauchy, "median"_a, "width"_a, "shape"_a, dtype)
      .def("native_dropout", &native_dropout, "x"_a, "probability"_a)
      .def("uniform", &uniform, "low"_a, "high"_a, "shape"_a, dtype)
      .def("randint", nb::overload_cast<int64_t, int64_t, const Shape&, DType>(&randint), "low"_a,
           "high"_a, "shape"_a, "dtype"_a = DType::Int64)
      .def("bernoulli", nb::overload_cast<const Tensor&>(&bernoulli), "probabilities"_a)
      .def("bernoulli", nb::overload_cast<double, const Shape&>(&bernoulli), "probability"_a,
           "shape"_a)
      .def("randperm", &randperm, "count"_a);
}

}  // namespace

void bind_elementwise(nb::module_& module) {
  bind_unary(module);
  bind_binary(module);
  bind_with_settings(module);
  bind_creation(module);
  bind_random(module);
}

}  // namespace frit::python
