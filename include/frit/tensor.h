#pragma once

#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <new>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "frit/device.h"
#include "frit/dim.h"
#include "frit/dtype.h"
#include "frit/error.h"
#include "frit/scalar.h"

#pragma GCC visibility push(default)
namespace frit {

namespace detail {
struct TensorAccess;
}

/// A handle on an immutable value, which may not have been computed yet. Copies are cheap, and
/// nothing done through one handle changes what another one reads.
class Tensor {
 public:
  /// A handle with no value, to be assigned later. Using it throws.
  Tensor() = default;
  Tensor(const Tensor& other);
  Tensor(Tensor&& other) noexcept : node_(std::exchange(other.node_, nullptr)) {}
  Tensor& operator=(Tensor other) & noexcept {
    std::swap(node_, other.node_);
    return *this;
  }
  ~Tensor() {
    if (node_ != nullptr) {
      release();
    }
  }

  bool defined() const { return node_ != nullptr; }
  DType dtype() const;
  Device device() const;
  const Shape& shape() const;
  int ndim() const { return shape().rank(); }
  Dim numel() const { return shape().numel(); }
  /// The extent of one axis. A negative axis counts from the last.
  Dim size(int axis) const;
  /// Whether the value is in memory already.
  bool is_evaluated() const;

  /// The value in another dtype, or on another device.
  Tensor to(DType dtype) const;
  Tensor to(Device device) const;
  /// One position of the first axis. A negative index counts from the end.
  Tensor operator[](int64_t index) const;
  Tensor operator[](const Dim& index) const;
  /// `x[rows]` and `x[{rows, columns}]` for integer tensors, by the rules of `frit::index`.
  Tensor operator[](const Tensor& indices) const;
  Tensor operator[](const std::vector<Tensor>& indices) const;

  // Reading evaluates. T must be the tensor's own element type.

  /// The only element.
  template <Element T>
  T item() const {
    T value{};
    read(&value, dtype_of<T>(), 1, "item");
    return value;
  }

  /// The elements in row-major order.
  template <Element T>
  std::vector<T> to_vector() const {
    using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
    const size_t count = prepare_read(dtype_of<T>(), "to_vector");
    std::vector<Stored> values;
    try {
      values.resize(count);
    } catch (const std::bad_alloc&) {
      throw Error("to_vector: out of memory: cannot allocate " + std::to_string(count * sizeof(T)) +
                  " bytes: read a slice at a time");
    }
    read(values.data(), dtype_of<T>(), static_cast<int64_t>(count), "to_vector");
    if constexpr (std::is_same_v<T, bool>) {
      return {values.begin(), values.end()};
    } else {
      return values;
    }
  }

  /// The first element, in place; `strides()` locates the others. The pointer is good for as long
  /// as this handle keeps its value, and is an address on the tensor's device.
  template <Element T>
  const T* data() const {
    prepare_read(dtype_of<T>(), "data");
    return static_cast<const T*>(raw_data());
  }
  const void* raw_data() const;
  const Strides& strides() const;

 private:
  friend struct detail::TensorAccess;
  void release() noexcept;
  size_t prepare_read(DType dtype, const char* reader) const;
  void read(void* destination, DType dtype, int64_t count, const char* reader) const;

  void* node_ = nullptr;
};

/// Computes the tensors together, so that they share work and kernels.
void eval(std::span<const Tensor> tensors);
inline void eval(std::initializer_list<Tensor> tensors) {
  eval(std::span<const Tensor>(tensors.begin(), tensors.size()));
}
template <std::same_as<Tensor>... Rest>
void eval(const Tensor& first, const Rest&... rest) {
  if constexpr (sizeof...(rest) == 0) {
    eval(std::span<const Tensor>(&first, 1));
  } else {
    eval({first, rest...});
  }
}

/// The values as NumPy lays them out, with long axes abridged. Evaluates the tensor.
std::string to_string(const Tensor& tensor);
std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

}  // namespace frit
#pragma GCC visibility pop
