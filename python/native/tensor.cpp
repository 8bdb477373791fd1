/// DType, Device and Tensor, with its operators.

#include "binding.h"

namespace frit::python {
namespace {

using namespace nb::literals;
using Binary = Tensor (*)(const Operand&, const Operand&);
using Named = std::pair<const char*, Binary>;

void bind_dtype(nb::module_& module) {
  nb::enum_<DType>(module, "DType")
      .value("Bool", DType::Bool)
      .value("Int8", DType::Int8)
      .value("Int16", DType::Int16)
      .value("Int32", DType::Int32)
      .value("Int64", DType::Int64)
      .value("UInt8", DType::UInt8)
      .value("Float16", DType::Float16)
      .value("BFloat16", DType::BFloat16)
      .value("Float32", DType::Float32)
      .value("Float64", DType::Float64);
  module.def("size_of", &size_of, "dtype"_a)
      .def("is_floating", &is_floating, "dtype"_a)
      .def("is_integer", &is_integer, "dtype"_a)
      .def("promote_types", &promote_types, "a"_a, "b"_a);
}

nb::tuple sizes_of(const Tensor& x) {
  nb::list sizes;
  for (const Dim& size : x.shape()) {
    sizes.append(size);
  }
  return nb::tuple(sizes);
}

/// `==` and `!=` keep Python's meaning, so that tensors can be looked up: use `eq` and `ne`.
void bind_operators(nb::class_<Tensor>& tensor) {
  const auto forward = [&](const std::string& name, Binary op) {
    tensor.def(("__" + name + "__").c_str(),
               [op](const Tensor& self, const Operand& other) { return op(self, other); },
               nb::is_operator());
  };
  for (const auto& [name, op] : std::initializer_list<Named>{{"add", add},
                                                             {"sub", sub},
                                                             {"mul", mul},
                                                             {"truediv", div},
                                                             {"floordiv", floor_divide},
                                                             {"mod", remainder},
                                                             {"pow", pow},
                                                             {"and", bitwise_and},
                                                             {"or", bitwise_or},
                                                             {"xor", bitwise_xor},
                                                             {"lshift", left_shift},
                                                             {"rshift", right_shift}}) {
    forward(name, op);
    tensor.def((std::string("__r") + name + "__").c_str(),
               [op](const Tensor& self, const Scalar& other) { return op(other, self); },
               nb::is_operator());
  }
  for (const auto& [name, op] :
       std::initializer_list<Named>{{"lt", lt}, {"le", le}, {"gt", gt}, {"ge", ge}}) {
    forward(name, op);
  }
  tensor.def("__neg__", &neg)
      .def("__invert__", &bitwise_not)
      .def("__matmul__", &matmul, nb::is_operator())
      .def("__bool__", [](const Tensor& /*self*/) -> bool {
        throw Error("a tensor has no truth value: use `where`, or compare it with None");
      });
}

}  // namespace

void bind_tensor(nb::module_& module) {
  bind_dtype(module);
  nb::class_<Device>(module, "Device")
      .def_static("cpu", [] { return Device::cpu(); })
      .def_static("cuda", &Device::cuda, "ordinal"_a);
  nb::class_<Tensor> tensor(module, "Tensor");
  tensor.def_prop_ro("shape", &sizes_of, nb::sig("def shape(self) -> tuple[int, ...]"))
      .def_prop_ro("dtype", &Tensor::dtype)
      .def_prop_ro("ndim", &Tensor::ndim)
      .def("numel", [](const Tensor& self) -> Dim { return self.numel(); })
      .def(
          "size", [](const Tensor& self, int axis) -> Dim { return self.size(axis); }, "axis"_a)
      .def("to", &astype, "dtype"_a)
      .def(
          "to", [](const Tensor& self, Device device) { return self.to(device); }, "device"_a)
      .def("__repr__", [](const Tensor& self) {
        return "Tensor(" + to_string(self.shape()) + ", " + std::string(name_of(self.dtype())) +
               ")";
      });
  bind_operators(tensor);
}

}  // namespace frit::python
