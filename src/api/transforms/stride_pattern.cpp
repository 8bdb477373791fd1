#include "api/transforms/stride_pattern.h"

#include <algorithm>

#include "api/tensor/handle.h"
#include "graph/ir/fail.h"
#include "graph/ir/shape.h"

namespace frit::api {

StridePattern::StridePattern(std::span<const Tensor> tensors, std::span<const Shape> traced_shapes,
                             graph::Graph& graph) {
  for (size_t index = 0; index < tensors.size(); ++index) {
    const Shape& shape = traced_shapes[index];
    rules_.push_back(rules_for(tensors[index], shape));
    SymbolicStrides& strides = graph.inputs[index].strides;
    strides = graph::symbolic_row_major_strides(shape);
    Dim spanned = 1;
    for (const auto& [axis, sign, magnitude] : rules_.back()) {
      Dim step = magnitude == Magnitude::Dense ? spanned : Dim(1);
      if (magnitude == Magnitude::Free) {
        step =
            graph.symbols.emplace_back(size_symbol(fmt::format("stride[{}][{}]", index, axis), 2));
      }
      strides[axis] = step * sign;
      spanned = sign == 0 ? spanned : step * shape[axis];
    }
  }
}

std::vector<StridePattern::Rule> StridePattern::rules_for(const Tensor& tensor,
                                                          const Shape& traced_shape) {
  const Shape& shape = tensor.shape();
  const Strides& strides = peek(tensor).buffer()->strides;
  std::vector<Rule> rules;
  for (int axis = shape.rank() - 1; axis >= 0 && shape.numel() != 0; --axis) {
    if (traced_shape[axis] != 1) {
      rules.push_back({axis});
    }
  }
  if (graph::is_row_major(shape, strides)) {
    return rules;
  }
  std::ranges::stable_sort(rules, {}, [&](const Rule& rule) {
    return std::pair(std::abs(strides[rule.axis]), shape[rule.axis] != 1);
  });
  int64_t spanned = 1;
  for (auto& [axis, sign, magnitude] : rules) {
    const int64_t step = std::abs(strides[axis]);
    sign = step == 0 ? 0 : static_cast<int>(strides[axis] / step);
    magnitude = step == spanned ? Magnitude::Dense : step <= 1 ? Magnitude::One : Magnitude::Free;
    spanned = step == 0 ? spanned : step * shape[axis].value();
  }
  return rules;
}

bool StridePattern::match(std::span<const Tensor> tensors,
                          std::pmr::vector<int64_t>& values) const {
  for (size_t index = 0; index < tensors.size(); ++index) {
    const graph::Node& node = peek(tensors[index]);
    const Strides& strides = node.buffer()->strides;
    int64_t spanned = 1;
    for (const auto& [axis, sign, magnitude] : rules_[index]) {
      int64_t step = magnitude == Magnitude::Dense ? spanned : 1;
      if (magnitude == Magnitude::Free) {
        step = values.emplace_back(std::max<int64_t>(std::abs(strides[axis]), 2));
      }
      const int64_t extent = node.shape[axis];
      if (extent != 1 && strides[axis] != step * sign) {
        return false;
      }
      spanned = sign == 0 ? spanned : step * extent;
    }
  }
  return true;
}

}  // namespace frit::api
