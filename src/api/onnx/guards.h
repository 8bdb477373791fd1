/// Answers questions about symbolic sizes by their values in the run that is being traced, and
/// keeps the conditions under which another run would get the same answers.
#pragma once

#include <vector>

#include "frit/tensor.h"
#include "graph/symbolic/symbolic.h"

namespace frit::api::onnx {

class Guards {
 public:
  /// Both lists may grow.
  Guards(const std::vector<Dim>& symbols, const std::vector<int64_t>& values)
      : symbols_(symbols), values_(values) {}

  bool at_most(const Dim& a, const Dim& b);
  bool equal(const Dim& a, const Dim& b);
  /// Its value, which ties the trace to that.
  int64_t pin(const Dim& size);
  Shape pin(Shape sizes);
  /// The size if it is positive, and else its value.
  Dim if_positive(const Dim& size) { return at_most(1, size) ? size : Dim(pin(size)); }

  /// The tensors, with a 1 in place of each symbol that has to broadcast, which frit's never do.
  /// The last `kept` axes are left alone.
  std::vector<Tensor> aligned(std::vector<Tensor> tensors, int kept = 0);

  /// None may be negative.
  const std::vector<Dim>& conditions() const { return conditions_; }
  void keep_first(size_t conditions) { conditions_.resize(conditions); }

 private:
  int64_t value_of(const Dim& size) const;
  void require(const Dim& condition);

  const std::vector<Dim>& symbols_;
  const std::vector<int64_t>& values_;
  std::vector<Dim> conditions_;
};

}  // namespace frit::api::onnx
