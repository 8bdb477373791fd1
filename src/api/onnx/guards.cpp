#include "api/onnx/guards.h"

#include <algorithm>

#include "frit/ops/shape.h"
#include "graph/symbolic/evaluator.h"

namespace frit::api::onnx {

int64_t Guards::value_of(const Dim& size) const {
  return size.is_constant() ? size.value() : graph::SizeEvaluator(symbols_, {&size, 1})(values_)[0];
}

void Guards::require(const Dim& condition) {
  if (!provably_at_most(0, condition) && std::ranges::count(conditions_, condition) == 0) {
    conditions_.push_back(condition);
  }
}

bool Guards::at_most(const Dim& a, const Dim& b) {
  const bool holds = value_of(a) <= value_of(b);
  if (!a.is_constant() || !b.is_constant()) {
    require(holds ? b - a : a - b - 1);
  }
  return holds;
}

bool Guards::equal(const Dim& a, const Dim& b) {
  if (value_of(a) == value_of(b)) {
    return at_most(a, b) && at_most(b, a);
  }
  if (graph::may_equal(a, b)) {
    require(max(a - b, b - a) - 1);
  }
  return false;
}

int64_t Guards::pin(const Dim& size) {
  const int64_t value = value_of(size);
  equal(size, value);
  return value;
}

Shape Guards::pin(Shape sizes) {
  std::ranges::for_each(sizes, [&](Dim& size) { size = pin(size); });
  return sizes;
}

std::vector<Tensor> Guards::aligned(std::vector<Tensor> tensors, int kept) {
  for (Tensor& x : tensors) {
    Shape shape = x.shape();
    for (const Tensor& other : tensors) {
      for (int back = kept + 1; back <= std::min(x.ndim(), other.ndim()); ++back) {
        Dim& own = shape.end()[-back];
        const Dim& theirs = other.shape().end()[-back];
        if (own != 1 && theirs != 1 && !equal(own, theirs) && value_of(own) == 1) {
          own = pin(own);
        }
      }
    }
    x = reshape(x, shape);
  }
  return tensors;
}

}  // namespace frit::api::onnx
