/// Products and network layers, and their gradients.

#include "binding.h"

namespace frit::python {
namespace {

using namespace nb::literals;

void bind_products(nb::module_& module) {
  const auto contract = [](std::string_view equation, const std::vector<Tensor>& operands) {
    return einsum(equation, operands);
  };
  module.def("matmul", &matmul, "a"_a, "b"_a)
      .def("einsum", contract, "equation"_a, "operands"_a)
      .def("cdist", &cdist, "a"_a, "b"_a, "p"_a)
      .def("cdist_backward", &cdist_backward, "grad"_a, "a"_a, "b"_a, "p"_a, "distances"_a)
      .def("pdist", &pdist, "x"_a, "p"_a)
      .def("pdist_backward", &pdist_backward, "grad"_a, "x"_a, "p"_a, "distances"_a);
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
  for (const auto& [name, op] : {std::pair{"max_pool2d_with_indices", &max_pool2d_with_indices},
                                 {"max_pool3d_with_indices", &max_pool3d_with_indices}}) {
    module.def(name, op, "x"_a, "kernel"_a, "stride"_a, "padding"_a, "dilation"_a, "ceil_mode"_a);
  }
  for (const auto& [name, op] :
       {std::pair{"avg_pool2d", &avg_pool2d}, {"avg_pool3d", &avg_pool3d}}) {
    module.def(name, op, "x"_a, "kernel"_a, "stride"_a, "padding"_a, "ceil_mode"_a,
               "count_include_pad"_a, "divisor_override"_a.none());
  }
  module.def("adaptive_avg_pool2d", &adaptive_avg_pool2d, "x"_a, "output_size"_a)
      .def("adaptive_avg_pool3d", &adaptive_avg_pool3d, "x"_a, "output_size"_a)
      .def("adaptive_max_pool2d", &adaptive_max_pool2d, "x"_a, "output_size"_a)
      .def("adaptive_max_pool3d", &adaptive_max_pool3d, "x"_a, "output_size"_a)
      .def(
          "should_recompute_scores",
          [](const Shape& shape, int64_t k, DType dtype) {
            return should_recompute_scores(shape, k, dtype, Device::cpu());
          },
          "shape"_a, "k"_a, "dtype"_a)
      .def("max_pool_backward", &max_pool_backward, "grad"_a, "x"_a, "rank"_a, "indices"_a)
      .def("interpolate", &interpolate, "x"_a, "size"_a, "scale_factor"_a, "mode"_a,
           "align_corners"_a, "antialias"_a)
      .def("grid_sample", &grid_sample, "x"_a, "grid"_a, "mode"_a, "padding_mode"_a,
           "align_corners"_a);
}

void bind_norms(nb::module_& module) {
  nb::class_<Normalized>(module, "Normalized")
      .def_ro("output", &Normalized::output)
      .def_ro("mean", &Normalized::mean)
      .def_ro("variance", &Normalized::variance)
      .def_ro("inverse_deviation", &Normalized::inverse_deviation);
  const auto weight = "weight"_a.none();
  const auto bias = "bias"_a.none();
  const auto backward = [&](const char* name, auto op, const nb::arg& setting) {
    module.def(name, op, "grad"_a, "x"_a, setting, "mean"_a, "inverse_deviation"_a, weight);
  };
  module.def("native_layer_norm", &native_layer_norm, "x"_a, "shape"_a, weight, bias, "eps"_a)
      .def("native_group_norm", &native_group_norm, "x"_a, "groups"_a, weight, bias, "eps"_a)
      .def("native_batch_norm", &native_batch_norm, "x"_a, "mean"_a.none(), "variance"_a.none(),
           weight, bias, "eps"_a);
  backward("layer_norm_backward", &layer_norm_backward, "shape"_a);
  backward("group_norm_backward", &group_norm_backward, "groups"_a);
  backward("batch_norm_backward", &batch_norm_backward, "training"_a);
}

void bind_other_layers(nb::module_& module) {
  nb::enum_<Reduction>(module, "Reduction")
      .value("Nothing", Reduction::None)
      .value("Mean", Reduction::Mean)
      .value("Sum", Reduction::Sum);
  const auto mask = "mask"_a.none();
  const auto scale = "scale"_a.none();
  const auto weights = "per_sample_weights"_a.none();
  module
      .def("native_attention", &native_attention, "query"_a, "key"_a, "value"_a, mask,
           "is_causal"_a, scale)
      .def("attention_backward", &attention_backward, "grad"_a, "query"_a, "key"_a, "value"_a, mask,
           "is_causal"_a, scale, "output"_a, "logsumexp"_a)
      .def("native_embedding_bag", &native_embedding_bag, "indices"_a, "weight"_a, "offsets"_a,
           "count"_a, "mode"_a, weights, "padding_idx"_a)
      .def("embedding_bag_backward", &embedding_bag_backward, "grad"_a, "indices"_a, "weight"_a,
           "offsets"_a, "mode"_a, weights, "padding_idx"_a, "sizes"_a, "max_indices"_a)
      .def("binary_cross_entropy", &binary_cross_entropy, "x"_a, "target"_a, "weight"_a.none(),
           "reduction"_a);
}

/// The result of `function` is never computed, unless a gradient needs it.
std::vector<Tensor> pull_back(const nb::callable& function, const std::vector<Tensor>& inputs,
                              const Tensor& cotangent) {
  const auto call = [&](const std::vector<Tensor>& watched) {
    return nb::cast<Tensor>(function(*nb::cast(watched)));
  };
  const auto [result, backward] = vjp(call, inputs);
  // Each run checks that two expressions for one size agree.
  return std::get<0>(backward(expand(cotangent, result.shape())));
}

}  // namespace

void bind_layers(nb::module_& module) {
  bind_products(module);
  bind_convolutions(module);
  bind_pooling(module);
  bind_norms(module);
  bind_other_layers(module);
  module.def("vjp", &pull_back, "function"_a, "inputs"_a, "cotangent"_a,
             nb::sig("def vjp(function: collections.abc.Callable[..., Tensor], inputs: "
                     "collections.abc.Sequence[Tensor], cotangent: Tensor) -> list[Tensor]"),
             "The gradient of each input, for a cotangent of `function(*inputs)`.");
}

}  // namespace frit::python
