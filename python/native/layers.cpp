/// Products, convolutions, pooling, normalizations and attention.

#include "binding.h"

namespace frit::python {
namespace {

using namespace nb::literals;
using nb::overload_cast;
using In = const Tensor&;
using Maybe = const std::optional<Tensor>&;

void bind_products(nb::module_& module) {
  using AxisList = const std::vector<int>&;
  const auto contract = [](std::string_view equation, const std::vector<Tensor>& operands) {
    return einsum(equation, operands);
  };
  const auto attend = [](In query, In key, In value, Maybe mask, bool is_causal,
                         std::optional<double> scale) {
    return scaled_dot_product_attention(query, key, value, mask, 0.0, is_causal, scale);
  };
  module.def("matmul", &matmul, "a"_a, "b"_a)
      .def("linear", &linear, "x"_a, "weight"_a, "bias"_a = nb::none())
      .def("tensordot", overload_cast<In, In, AxisList, AxisList>(&tensordot), "a"_a, "b"_a,
           "a_axes"_a, "b_axes"_a)
      .def("einsum", contract, "equation"_a, "operands"_a)
      .def("scaled_dot_product_attention", attend, "query"_a, "key"_a, "value"_a,
           "mask"_a = nb::none(), "is_causal"_a = false, "scale"_a = nb::none());
}

void bind_convolutions(nb::module_& module) {
  const auto bias = "bias"_a = nb::none();
  for (const auto& [name, op] :
       {std::pair{"conv1d", &conv1d}, {"conv2d", &conv2d}, {"conv3d", &conv3d}}) {
    module.def(name, op, "x"_a, "weight"_a, bias, "stride"_a = 1, "padding"_a = 0, "dilation"_a = 1,
               "groups"_a = 1);
  }
  for (const auto& [name, op] : {std::pair{"conv_transpose1d", &conv_transpose1d},
                                 {"conv_transpose2d", &conv_transpose2d},
                                 {"conv_transpose3d", &conv_transpose3d}}) {
    module.def(name, op, "x"_a, "weight"_a, bias, "stride"_a = 1, "padding"_a = 0,
               "output_padding"_a = 0, "groups"_a = 1, "dilation"_a = 1);
  }
}

void bind_pooling(nb::module_& module) {
  const auto stride = "stride"_a = nb::tuple();
  for (const auto& [name, op] : {std::pair{"max_pool1d", &max_pool1d},
                                 {"max_pool2d", &max_pool2d},
                                 {"max_pool3d", &max_pool3d}}) {
    module.def(name, op, "x"_a, "kernel"_a, stride, "padding"_a = 0, "dilation"_a = 1,
               "ceil_mode"_a = false);
  }
  for (const auto& [name, op] : {std::pair{"avg_pool1d", &avg_pool1d},
                                 {"avg_pool2d", &avg_pool2d},
                                 {"avg_pool3d", &avg_pool3d}}) {
    module.def(name, op, "x"_a, "kernel"_a, stride, "padding"_a = 0, "ceil_mode"_a = false,
               "count_include_pad"_a = true);
  }
  for (const auto& [name, op] : {std::pair{"adaptive_avg_pool1d", &adaptive_avg_pool1d},
                                 {"adaptive_avg_pool2d", &adaptive_avg_pool2d},
                                 {"adaptive_avg_pool3d", &adaptive_avg_pool3d}}) {
    module.def(name, op, "x"_a, "output_size"_a);
  }
}

void bind_normalizations(nb::module_& module) {
  const auto weight = "weight"_a = nb::none();
  const auto bias = "bias"_a = nb::none();
  const auto eps = "eps"_a = 1e-5;
  const auto by_batch = [](In x, Maybe mean, Maybe variance, Maybe scale, Maybe shift,
                           double epsilon) {
    return batch_norm(x, mean, variance, scale, shift, epsilon);
  };
  module
      .def("layer_norm", overload_cast<In, const Shape&, Maybe, Maybe, double>(&layer_norm), "x"_a,
           "normalized_shape"_a, weight, bias, eps)
      .def("rms_norm", overload_cast<In, const Shape&, Maybe, std::optional<double>>(&rms_norm),
           "x"_a, "normalized_shape"_a, weight, "eps"_a = nb::none())
      .def("group_norm", &group_norm, "x"_a, "groups"_a, weight, bias, eps)
      .def("batch_norm", by_batch, "x"_a, "mean"_a = nb::none(), "variance"_a = nb::none(), weight,
           bias, eps);
}

}  // namespace

void bind_layers(nb::module_& module) {
  bind_products(module);
  bind_convolutions(module);
  bind_pooling(module);
  bind_normalizations(module);
}

}  // namespace frit::python
