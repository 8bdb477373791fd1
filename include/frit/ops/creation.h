/// Tensors from C++ data, and from patterns.
#pragma once

#include <algorithm>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <type_traits>
#include <vector>

#include "frit/operand.h"

#pragma GCC visibility push(default)
namespace frit {

namespace detail {

/// A container, array or span of elements.
template <typename Values>
concept ElementRange = Element<std::ranges::range_value_t<Values>>;

Tensor copy_elements(const void* elements, int64_t count, DType dtype, const Shape& shape);

}  // namespace detail

/// Copies the values, in row-major order. Their C++ type gives the dtype: `int` is int32, and
/// `double` is float64.
template <detail::ElementRange Values>
Tensor tensor(const Values& values, const Shape& shape) {
  using T = std::ranges::range_value_t<Values>;
  const auto count = std::ranges::ssize(values);
  if constexpr (std::ranges::contiguous_range<const Values>) {
    return detail::copy_elements(std::ranges::data(values), count, dtype_of<T>(), shape);
  } else {
    using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
    const std::vector<Stored> stored(std::ranges::begin(values), std::ranges::end(values));
    return detail::copy_elements(stored.data(), count, dtype_of<T>(), shape);
  }
}
template <Element T>
Tensor tensor(std::initializer_list<T> values, const Shape& shape) {
  return detail::copy_elements(values.begin(), std::ranges::ssize(values), dtype_of<T>(), shape);
}

/// A vector.
template <detail::ElementRange Values>
Tensor tensor(const Values& values) {
  return tensor(values, Shape{std::ranges::ssize(values)});
}
template <Element T>
Tensor tensor(std::initializer_list<T> values) {
  return tensor(values, Shape{values.size()});
}

/// A matrix: `tensor({{1, 2}, {3, 4}})`.
template <Element T>
Tensor tensor(std::initializer_list<std::initializer_list<T>> rows) {
  std::vector<T> values;
  for (const auto& row : rows) {
    if (row.size() != rows.begin()->size()) {
      throw Error("tensor: the rows differ in length");
    }
    values.insert(values.end(), row);
  }
  return tensor(values, Shape{rows.size(), rows.size() == 0 ? 0 : rows.begin()->size()});
}

/// A 0-d tensor in memory: kernels read its value when they run, and never compile it in.
template <Element T>
Tensor tensor(T value) {
  return detail::copy_elements(&value, 1, dtype_of<T>(), {});
}
/// A 0-d int64 tensor.
Tensor tensor(const Dim& value);

/// The same, converted. The dtype is deduced, so that `{}` in its place is always a shape.
template <typename Values, std::same_as<DType> Target>
Tensor tensor(const Values& values, Target dtype) {
  return tensor(values).to(dtype);
}
template <Element T, std::same_as<DType> Target>
Tensor tensor(std::initializer_list<T> values, Target dtype) {
  return tensor(values).to(dtype);
}

/// Whatever keeps borrowed memory alive: a `shared_ptr` to its owner, or a function that frees it.
/// frit lets go once nothing can read the memory, or when `from_blob` throws.
class BlobOwner {
 public:
  BlobOwner() = default;
  template <typename T>
  BlobOwner(std::shared_ptr<T> owner) : release_([held = std::move(owner)](void*) {}) {}
  template <typename Deleter>
    requires(!std::same_as<Deleter, BlobOwner> && std::invocable<Deleter&, void*>)
  BlobOwner(Deleter deleter) : release_(std::move(deleter)) {}

  void operator()(void* data) const {
    if (release_) {
      release_(data);
    }
  }

 private:
  std::function<void(void*)> release_;
};

/// Reads memory in place, which frit never writes. It must stay alive and unchanged while the
/// tensor, a view of it, or an unevaluated result of it exists. `data` is the first element.
/// Strides count elements and may be zero or negative; without them the layout is row-major.
/// It is the host's memory, which is copied if the default device is a GPU.
Tensor from_blob(const void* data, const Shape& shape, const Strides& strides, DType dtype,
                 BlobOwner owner = {});
Tensor from_blob(const void* data, const Shape& shape, DType dtype, BlobOwner owner = {});
template <Element T>
Tensor from_blob(const T* data, const Shape& shape) {
  return from_blob(data, shape, dtype_of<T>());
}
template <Element T>
Tensor from_blob(const T* data, const Shape& shape, const Strides& strides) {
  return from_blob(data, shape, strides, dtype_of<T>());
}

/// The same for memory on `device`, where the tensor stays. A GPU reads it on the default stream.
Tensor from_blob(const void* data, const Shape& shape, const Strides& strides, DType dtype,
                 Device device, BlobOwner owner = {});

Tensor zeros(const Shape& shape, DType dtype = DType::Float32);
Tensor ones(const Shape& shape, DType dtype = DType::Float32);
/// Without a dtype, the value's category gives bool, int64 or float32.
Tensor full(const Shape& shape, const Scalar& value, std::optional<DType> dtype = {});
Tensor zeros(const Shape& shape, DType dtype, Device device);
Tensor ones(const Shape& shape, DType dtype, Device device);
Tensor full(const Shape& shape, const Scalar& value, DType dtype, Device device);
Tensor zeros_like(const Tensor& x, std::optional<DType> dtype = {});
Tensor ones_like(const Tensor& x, std::optional<DType> dtype = {});
Tensor full_like(const Tensor& x, const Scalar& value, std::optional<DType> dtype = {});

/// start, start + step, ..., short of stop. Without a dtype it is int64, or float32 if any of the
/// three is floating.
Tensor arange(const Scalar& start, const Scalar& stop, const Scalar& step,
              std::optional<DType> dtype = {});
Tensor arange(const Scalar& start, const Scalar& stop, std::optional<DType> dtype = {});
Tensor arange(const Scalar& stop, std::optional<DType> dtype = {});
/// `count` evenly spaced values, with both ends among them.
Tensor linspace(double start, double stop, const Dim& count, DType dtype = DType::Float32);
/// `base` to the power of each of those.
Tensor logspace(const Operand& start, const Operand& stop, const Dim& count, double base = 10,
                DType dtype = DType::Float32);

Tensor eye(const Dim& size, DType dtype = DType::Float32);
Tensor eye(const Dim& rows, const Dim& columns, DType dtype = DType::Float32);
/// Zeroes all above, or all below, a diagonal of the last two axes. A positive one lies above the
/// main one.
Tensor tril(const Tensor& x, const Dim& diagonal = 0);
Tensor triu(const Tensor& x, const Dim& diagonal = 0);
/// Adds a last axis that is 1 at each index. One outside [0, classes) raises IndexError.
Tensor one_hot(const Tensor& indices, const Dim& classes, DType dtype = DType::Int64);

}  // namespace frit
#pragma GCC visibility pop
