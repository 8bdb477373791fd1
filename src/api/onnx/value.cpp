#include "api/onnx/value.h"

#include <algorithm>

#include "frit/ops/creation.h"
#include "frit/ops/shape.h"
#include "graph/ir/shape.h"

namespace frit::api::onnx {

Value known_value(const Shape& elements, const Shape& shape, DType dtype, Device device) {
  Value value;
  value.known = elements;
  if (elements.size() == 1 && elements[0].is_constant()) {
    value.number = static_cast<double>(elements[0].value());
    value.tensor = full(shape, elements[0], dtype);
  } else if (graph::is_constant(elements)) {
    value.tensor =
        tensor(std::vector<int64_t>(elements.begin(), elements.end()), shape).to(device).to(dtype);
  } else {
    std::vector<Tensor> each;
    std::ranges::transform(elements, std::back_inserter(each),
                           [](const Dim& size) { return tensor(size); });
    value.tensor = reshape(stack(each), shape).to(dtype);
  }
  return value;
}

}  // namespace frit::api::onnx
