/// Products, convolutions and pooling.

#include "binding.h"

namespace frit::python {
namespace {

using namespace nb::literals;

void bind_products(nb::module_& module) {
  const auto contract = [](std::string_view equation, const std::vector<Tensor>& operands) {
    return einsum(equation, operands);
  };
  module.def("matmul", &matmul, "a"_a, "b"_a).def("einsum", contract, "equation"_a, "operands"_a);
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
  module.def("adaptive_avg_pool2d", &adaptive_avg_pool2d, "x"_a, "output_size"_a)
      .def("adaptive_avg_pool3d", &adaptive_avg_pool3d, "x"_a, "output_size"_a);
}

}  // namespace

void bind_layers(nb::module_& module) {
  bind_products(module);
  bind_convolutions(module);
  bind_pooling(module);
}

}  // namespace frit::python
