/// Views, joins, indexing, reductions and sorting. Of a C++ overload set, the most general is here.

#include "binding.h"

namespace frit::python {
namespace {

using namespace nb::literals;
using nb::overload_cast;
using In = const Tensor&;
using Indices = std::vector<std::optional<Tensor>>;

template <auto op>
std::vector<Tensor> as_list(const Tensor& x, const Dim& count) {
  const auto [values, inverse, counts] = op(x, count);
  return {values, inverse, counts};
}

void bind_views(nb::module_& module) {
  module.def("reshape", &reshape, "x"_a, "shape"_a)
      .def("flatten", overload_cast<In, int, int>(&flatten), "x"_a, "first"_a = 0, "last"_a = -1)
      .def("contiguous", &contiguous, "x"_a)
      .def("unsqueeze", &unsqueeze, "x"_a, "axis"_a)
      .def("permute", &permute, "x"_a, "axes"_a)
      .def("transpose", &swapaxes, "x"_a, "a"_a, "b"_a)
      .def("expand", &expand, "x"_a, "shape"_a)
      .def("tile", &tile, "x"_a, "counts"_a)
      .def("flip", &flip, "x"_a, "axes"_a)
      .def("roll", overload_cast<In, const Dim&, int>(&roll), "x"_a, "shift"_a, "axis"_a)
      .def("unfold", &unfold, "x"_a, "axis"_a, "size"_a, "step"_a = 1)
      .def("diagonal", &diagonal, "x"_a, "offset"_a = 0, "row_axis"_a = 0, "column_axis"_a = 1)
      .def("diagonal_scatter", &diagonal_scatter, "x"_a, "source"_a, "offset"_a, "row_axis"_a,
           "column_axis"_a);
}

void bind_joins(nb::module_& module) {
  nb::enum_<PadMode>(module, "PadMode")
      .value("Constant", PadMode::Constant)
      .value("Reflect", PadMode::Reflect)
      .value("Replicate", PadMode::Replicate)
      .value("Circular", PadMode::Circular);
  using EachAxis = const std::vector<Edges>&;
  module.def("concat", &concat, "parts"_a, "axis"_a = 0)
      .def("stack", &stack, "parts"_a, "axis"_a = 0)
      .def("split", overload_cast<In, const Dim&, int>(&split), "x"_a, "size"_a, "axis"_a = 0)
      .def("split", overload_cast<In, const Shape&, int>(&split), "x"_a, "sizes"_a, "axis"_a = 0)
      .def("unbind", &unbind, "x"_a, "axis"_a = 0)
      .def("pad", overload_cast<In, EachAxis, const Scalar&>(&pad), "x"_a, "edges"_a, "value"_a = 0)
      .def("pad", overload_cast<In, EachAxis, PadMode>(&pad), "x"_a, "edges"_a, "mode"_a);
}

void bind_slices(nb::module_& module) {
  using Steps = const std::vector<int64_t>&;
  const auto steps = "steps"_a = nb::tuple();
  module
      .def("slice", &slice<int>, "x"_a, "axis"_a, "start"_a.none(), "stop"_a = nb::none(),
           "step"_a = 1)
      .def("slice", static_cast<Tensor (*)(In, const Shape&, const Shape&, Steps)>(&slice), "x"_a,
           "starts"_a, "stops"_a, steps)
      .def("select", &select, "x"_a, "axis"_a, "index"_a)
      .def("narrow", overload_cast<In, int, const Dim&, const Dim&>(&narrow), "x"_a, "axis"_a,
           "start"_a, "length"_a)
      .def("narrow", overload_cast<In, int, In, const Dim&>(&narrow), "x"_a, "axis"_a, "start"_a,
           "length"_a)
      .def("slice_update", &slice_update<int>, "x"_a, "value"_a, "axis"_a, "start"_a, "step"_a = 1)
      .def("slice_update", static_cast<Tensor (*)(In, In, int, In, int64_t)>(&slice_update), "x"_a,
           "value"_a, "axis"_a, "start"_a, "step"_a = 1)
      .def("slice_update",
           static_cast<Tensor (*)(In, const Operand&, const Shape&, const Shape&, Steps)>(
               &slice_update),
           "x"_a, "value"_a, "starts"_a, "stops"_a, steps);
}

/// None stands for `:`.
std::vector<Tensor> with_undefined(const Indices& indices) {
  std::vector<Tensor> tensors;
  tensors.reserve(indices.size());
  for (const std::optional<Tensor>& index : indices) {
    tensors.push_back(index.value_or(Tensor()));
  }
  return tensors;
}

void bind_indexing(nb::module_& module) {
  nb::enum_<ScatterReduce>(module, "ScatterReduce")
      .value("Sum", ScatterReduce::Sum)
      .value("Prod", ScatterReduce::Prod)
      .value("Mean", ScatterReduce::Mean)
      .value("Max", ScatterReduce::Max)
      .value("Min", ScatterReduce::Min);
  const auto get = [](In x, const Indices& indices) { return index(x, with_undefined(indices)); };
  const auto set = [](In x, const Indices& indices, const Operand& values, bool accumulate) {
    return index_put(x, with_undefined(indices), values, accumulate);
  };
  module.def("take", overload_cast<In, In, int>(&take), "x"_a, "indices"_a, "axis"_a)
      .def("index", get, "x"_a, "indices"_a)
      .def("index_put", set, "x"_a, "indices"_a, "values"_a, "accumulate"_a = false)
      .def("put", &put, "x"_a, "indices"_a, "source"_a, "accumulate"_a)
      .def("index_fill", &index_fill, "x"_a, "axis"_a, "indices"_a, "value"_a)
      .def("index_copy", &index_copy, "x"_a, "axis"_a, "indices"_a, "source"_a)
      .def("index_reduce", &index_reduce, "x"_a, "axis"_a, "indices"_a, "source"_a, "reduce"_a,
           "include_self"_a)
      .def("masked_scatter", &masked_scatter, "x"_a, "mask"_a, "source"_a)
      .def("masked_select", &masked_select, "x"_a, "mask"_a, "count"_a)
      .def("unique", as_list<unique>, "x"_a, "count"_a)
      .def("unique_consecutive", as_list<unique_consecutive>, "x"_a, "count"_a)
      .def("bincount", &bincount, "x"_a, "weights"_a.none(), "minlength"_a, "count"_a)
      .def("nonzero_static", &nonzero_static, "x"_a, "count"_a, "fill_value"_a)
      .def("index_select", &index_select, "x"_a, "axis"_a, "indices"_a)
      .def("index_add", &index_add, "x"_a, "axis"_a, "indices"_a, "source"_a)
      .def("gather", &gather, "x"_a, "axis"_a, "indices"_a)
      .def("scatter", &scatter, "x"_a, "axis"_a, "indices"_a, "source"_a)
      .def("scatter_reduce", &scatter_reduce, "x"_a, "axis"_a, "indices"_a, "source"_a, "reduce"_a,
           "include_self"_a = true);
}

void bind_reductions(nb::module_& module) {
  const auto all_axes = "axes"_a = nb::none();
  const auto keepdims = "keepdims"_a = false;
  using Reduce = std::pair<const char*, Tensor (*)(In, const Axes&, bool)>;
  for (const auto& [name, op] : std::initializer_list<Reduce>{{"sum", sum},
                                                              {"prod", prod},
                                                              {"amax", amax},
                                                              {"amin", amin},
                                                              {"argmax", argmax},
                                                              {"argmin", argmin},
                                                              {"any", any},
                                                              {"all", all},
                                                              {"mean", mean},
                                                              {"logsumexp", logsumexp}}) {
    module.def(name, op, "x"_a, all_axes, keepdims);
  }
  using Along = std::pair<const char*, Tensor (*)(In, int)>;
  for (const auto& [name, op] : std::initializer_list<Along>{{"cumsum", cumsum},
                                                             {"cumprod", cumprod},
                                                             {"logcumsumexp", logcumsumexp},
                                                             {"safe_softmax", safe_softmax},
                                                             {"softmax", softmax},
                                                             {"log_softmax", log_softmax}}) {
    module.def(name, op, "x"_a, "axis"_a);
  }
  module.def("var", &var, "x"_a, all_axes, keepdims, "correction"_a = 1.0)
      .def("stddev", &stddev, "x"_a, all_axes, keepdims, "correction"_a = 1.0)
      .def("vector_norm", &vector_norm, "x"_a, "p"_a = 2.0, all_axes, keepdims)
      .def("cummax_with_indices", &cummax_with_indices, "x"_a, "axis"_a)
      .def("cummin_with_indices", &cummin_with_indices, "x"_a, "axis"_a);
}

void bind_sorting(nb::module_& module) {
  module.def("argsort", &argsort, "x"_a, "axis"_a, "descending"_a)
      .def("topk", &topk, "x"_a, "k"_a, "axis"_a, "largest"_a)
      .def("kthvalue", &kthvalue, "x"_a, "k"_a, "axis"_a, "keepdims"_a)
      .def("median", overload_cast<In, int, bool>(&median), "x"_a, "axis"_a, "keepdims"_a)
      .def("nanmedian", overload_cast<In, int, bool>(&nanmedian), "x"_a, "axis"_a, "keepdims"_a)
      .def("searchsorted", &searchsorted, "sorted"_a, "values"_a, "right"_a,
           "sorter"_a = nb::none());
}

}  // namespace

void bind_structure(nb::module_& module) {
  bind_views(module);
  bind_joins(module);
  bind_slices(module);
  bind_indexing(module);
  bind_reductions(module);
  bind_sorting(module);
}

}  // namespace frit::python
