/// ONNX models. Tensors cross as their row-major bytes, with a dtype and a shape.

#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>

#include "binding.h"

namespace frit::python {
namespace {

using namespace nb::literals;
using Extents = std::vector<int64_t>;
using Given = std::tuple<nb::ndarray<nb::numpy, const uint8_t, nb::c_contig, nb::device::cpu>,
                         DType, Extents>;
using Made = std::tuple<nb::ndarray<nb::numpy, uint8_t>, DType, Extents>;

/// They live no longer than the arrays.
OnnxModel::Tensors borrowed(const std::map<std::string, Given>& inputs) {
  OnnxModel::Tensors tensors;
  for (const auto& [name, given] : inputs) {
    const auto& [bytes, dtype, extents] = given;
    if (Shape(extents).numel() * size_of(dtype) != bytes.size()) {
      throw Error("the bytes of an input do not suit its shape");
    }
    tensors[name] = from_blob(bytes.data(), extents, dtype);
  }
  return tensors;
}

std::map<std::string, Made> run(const OnnxModel& model,
                                const std::map<std::string, Given>& inputs) {
  OnnxModel::Tensors outputs;
  {
    const nb::gil_scoped_release unlocked;
    outputs = model.run(borrowed(inputs));
    for (auto& [name, x] : outputs) {
      eval(x = x.to(Device::cpu()));
    }
  }
  std::map<std::string, Made> arrays;
  for (const auto& [name, x] : outputs) {
    // Nothing else reads an output's memory, so the array may be written.
    const nb::capsule owner(new Tensor(x),
                            [](void* held) noexcept { delete static_cast<Tensor*>(held); });
    const auto bytes = static_cast<size_t>(x.numel() * size_of(x.dtype()));
    arrays.emplace(name, Made{{const_cast<void*>(x.raw_data()), {bytes}, owner},
                              x.dtype(),
                              {x.shape().begin(), x.shape().end()}});
  }
  return arrays;
}

}  // namespace

void bind_onnx(nb::module_& module) {
  using Unlocked = nb::call_guard<nb::gil_scoped_release>;
  module.def("cuda_device_count", &cuda_device_count);
  nb::class_<OnnxPort>(module, "OnnxPort")
      .def_ro("name", &OnnxPort::name)
      .def_ro("dtype", &OnnxPort::dtype)
      .def_ro("shape", &OnnxPort::shape);
  nb::class_<OnnxModel>(module, "OnnxModel")
      .def_static(
          "load",
          [](const nb::bytes& path, Device device, std::optional<int> threads) {
            return load_onnx({path.c_str(), path.size()}, {device, threads});
          },
          "path"_a, "device"_a, "threads"_a.none())
      .def_static(
          "parse",
          [](const nb::bytes& model, Device device, std::optional<int> threads) {
            return OnnxModel::parse({model.c_str(), model.size()}, {device, threads});
          },
          "model"_a, "device"_a, "threads"_a.none())
      .def("inputs", &OnnxModel::inputs)
      .def("outputs", &OnnxModel::outputs)
      .def("metadata", &OnnxModel::metadata)
      .def("run", &run, "inputs"_a)
      .def(
          "explain",
          [](const OnnxModel& model, const std::map<std::string, Given>& inputs) {
            return model.explain(borrowed(inputs));
          },
          "inputs"_a, Unlocked());
}

}  // namespace frit::python
