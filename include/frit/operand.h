#pragma once

#include <concepts>

#include "frit/tensor.h"

#pragma GCC visibility push(default)
namespace frit {

/// A parameter that takes a tensor or a `Scalar`. It only refers to a tensor, so do not keep one.
class Operand {
 public:
  Operand(const Tensor& tensor) : tensor_(&tensor) {}
  template <std::convertible_to<Scalar> Number>
  Operand(const Number& number) : scalar_(number) {}

  bool is_tensor() const { return tensor_ != nullptr; }
  const Tensor& tensor() const { return *tensor_; }
  const Scalar& scalar() const { return scalar_; }

 private:
  const Tensor* tensor_ = nullptr;
  Scalar scalar_ = false;
};

}  // namespace frit
#pragma GCC visibility pop
