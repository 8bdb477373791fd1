#include "frit/ops/creation.h"

#include <cmath>
#include <cstring>

#include "api/ops/primitive.h"
#include "api/tensor/promotion.h"
#include "frit/ops/elementwise.h"
#include "frit/ops/shape.h"
#include "runtime/cuda/memory.h"

namespace frit {
namespace {

Tensor filled(std::string_view op, const Shape& shape, const Scalar& value, DType dtype) {
  graph::check_shape(op, shape, dtype);
  return api::wrap(graph::expand(api::fill_value(op, value, dtype), shape));
}

Tensor filled_like(std::string_view op, const Tensor& x, const Scalar& value,
                   std::optional<DType> dtype) {
  return api::created_like(x, filled(op, x.shape(), value, dtype.value_or(x.dtype())));
}

void check_strides(const Shape& shape, const Strides& strides, DType dtype) {
  if (strides.size() != shape.size()) {
    fail("from_blob: shape {} needs {} strides, not [{}]", shape, shape.size(),
         fmt::join(strides, ", "));
  }
  double bytes = 0;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const auto steps = static_cast<double>(std::max<int64_t>(shape[axis].value() - 1, 1));
    bytes += steps * std::fabs(static_cast<double>(strides[axis])) * size_of(dtype);
  }
  if (bytes > graph::kMaxBytes) {
    fail("from_blob: with strides [{}], the span of shape {} overflows the limit of 2^57 bytes",
         fmt::join(strides, ", "), shape);
  }
}

/// Row-major if `strides` is null.
Tensor borrow(const void* data, const Shape& shape, const Strides* strides, DType dtype,
              Device device, BlobOwner owner) {
  // Taken first, so that a failed check lets go of the memory too.
  std::shared_ptr<void> storage(const_cast<void*>(data), std::move(owner));
  if (device.kind == DeviceKind::Mesh) {
    fail("from_blob: memory lies on one device, not on {}: join blobs with from_shards", device);
  }
  if (device.kind == DeviceKind::Cuda) {
    if (reinterpret_cast<uintptr_t>(data) % size_of(dtype) != 0) {
      fail("from_blob: a GPU needs {} data to be aligned to {} bytes", dtype, size_of(dtype));
    }
    storage = runtime::cuda::hold_while_queued(std::move(storage), device.ordinal);
  }
  graph::check_shape("from_blob", shape, dtype);
  if (strides != nullptr) {
    check_strides(shape, *strides, dtype);
  }
  if (data == nullptr && shape.numel() != 0) {
    fail("from_blob: the data of shape {} is a null pointer", shape);
  }
  auto* first = static_cast<std::byte*>(storage.get());
  return api::wrap(
      graph::Node::make(dtype, shape,
                        {.storage = std::move(storage),
                         .data = first,
                         .strides = strides != nullptr ? *strides : graph::row_major_strides(shape),
                         .is_borrowed = true},
                        device));
}

Dim whole_size(const Scalar& value) {
  if (const Dim* size = value.symbolic()) {
    return *size;
  }
  if (!api::fits(value, DType::Int64) || std::trunc(value.to<double>()) != value.to<double>()) {
    fail(
        "arange: beside a symbolic size it takes only whole numbers, not {}: scale the result "
        "instead",
        value.to<double>());
  }
  return value.to<int64_t>();
}

/// 0, 1, ..., one for each step from `start` that falls short of `stop`.
Tensor symbolic_steps(const Dim& start, const Dim& stop, const Dim& step) {
  if (graph::may_equal(step, 0)) {
    fail("arange: the step {} may be zero: give its symbols a range that rules that out", step);
  }
  const int direction = api::surely_less(step, 0) ? -1 : 1;
  const Dim span = (stop - start) * direction;
  return api::provided_at_most(
      api::positions((span - 1) / (step * direction) + 1), 0, span,
      "arange: cannot count from {} to {} in steps of {}: the step has the wrong sign", start, stop,
      step);
}

/// A long double holds the difference of any two int64 values exactly.
Dim arange_count(const Scalar& start, const Scalar& stop, const Scalar& step, bool floating) {
  const auto describe = [&] {
    return fmt::format("from {} to {} in steps of {}", start.to<double>(), stop.to<double>(),
                       step.to<double>());
  };
  if (!std::isfinite(start.to<double>()) || !std::isfinite(stop.to<double>()) ||
      std::isnan(step.to<double>()) || step.to<double>() == 0) {
    fail("arange: cannot count {}: the ends must be finite, and the step not zero", describe());
  }
  const long double steps =
      floating ? (stop.to<double>() - start.to<double>()) / step.to<double>()
               : (stop.to<long double>() - start.to<long double>()) / step.to<long double>();
  if (steps < 0) {
    fail("arange: cannot count {}: the step has the wrong sign", describe());
  }
  if (!(steps * size_of(DType::Int64) <= graph::kMaxBytes)) {
    fail("arange: counting {} overflows the limit of 2^57 bytes", describe());
  }
  return static_cast<int64_t>(std::ceil(steps));
}

/// At each element of the last two axes, its column less its row.
Tensor diagonal_numbers(std::string_view op, const Shape& shape) {
  if (shape.rank() < 2) {
    fail("{}: needs at least two axes, and the shape is {}", op, shape);
  }
  return api::positions(shape.back()) - api::positions(shape[shape.size() - 2], 1);
}

/// Each half counts from its own end, so that both ends are exact.
Tensor evenly_spaced(const Tensor& start, const Tensor& stop, const Dim& count) {
  const Dim last = count - 1;
  const Tensor step = (stop - start) / max(last, 1);
  const Tensor position = api::positions(count).to(DType::Float64);
  return where(position < max(count / 2, 1), position * step + start,
               (position - last) * step + stop);
}

}  // namespace

Tensor detail::copy_elements(const void* elements, int64_t count, DType dtype, const Shape& shape) {
  graph::check_shape("tensor", shape, dtype);
  if (shape.numel() != count) {
    fail("tensor: shape {} takes {} values, not {}", shape, shape.numel(), count);
  }
  api::FreshTensor fresh = api::allocate_tensor(shape, dtype);
  if (count != 0) {
    std::memcpy(fresh.data, elements, count * size_of(dtype));
  }
  return api::on_default_device(std::move(fresh.tensor));
}

Tensor tensor(const Dim& value) {
  return value.is_constant() ? tensor(value.value()) : api::wrap(graph::size(value));
}

Tensor from_blob(const void* data, const Shape& shape, const Strides& strides, DType dtype,
                 BlobOwner owner) {
  return api::on_default_device(borrow(data, shape, &strides, dtype, {}, std::move(owner)));
}

Tensor from_blob(const void* data, const Shape& shape, const Strides& strides, DType dtype,
                 Device device, BlobOwner owner) {
  return borrow(data, shape, &strides, dtype, device, std::move(owner));
}

Tensor from_blob(const void* data, const Shape& shape, DType dtype, BlobOwner owner) {
  return api::on_default_device(borrow(data, shape, nullptr, dtype, {}, std::move(owner)));
}

Tensor zeros(const Shape& shape, DType dtype) { return filled("zeros", shape, 0, dtype); }
Tensor ones(const Shape& shape, DType dtype) { return filled("ones", shape, 1, dtype); }

Tensor full(const Shape& shape, const Scalar& value, std::optional<DType> dtype) {
  return filled("full", shape, value, dtype.value_or(api::default_type(value)));
}

Tensor zeros_like(const Tensor& x, std::optional<DType> dtype) {
  return filled_like("zeros_like", x, 0, dtype);
}

Tensor ones_like(const Tensor& x, std::optional<DType> dtype) {
  return filled_like("ones_like", x, 1, dtype);
}

Tensor full_like(const Tensor& x, const Scalar& value, std::optional<DType> dtype) {
  return filled_like("full_like", x, value, dtype);
}

Tensor arange(const Scalar& start, const Scalar& stop, const Scalar& step,
              std::optional<DType> dtype) {
  const bool floating = start.is_floating() || stop.is_floating() || step.is_floating();
  const bool is_symbolic =
      start.symbolic() != nullptr || stop.symbolic() != nullptr || step.symbolic() != nullptr;
  const Tensor counted = is_symbolic
                             ? symbolic_steps(whole_size(start), whole_size(stop), whole_size(step))
                             : api::positions(arange_count(start, stop, step, floating));
  return (counted.to(floating ? DType::Float64 : DType::Int64) * step + start)
      .to(dtype.value_or(floating ? DType::Float32 : DType::Int64));
}

Tensor arange(const Scalar& start, const Scalar& stop, std::optional<DType> dtype) {
  return arange(start, stop, 1, dtype);
}

Tensor arange(const Scalar& stop, std::optional<DType> dtype) { return arange(0, stop, 1, dtype); }

Tensor linspace(double start, double stop, const Dim& count, DType dtype) {
  graph::check_shape("linspace", {count}, DType::Float64);
  if (provably_at_most(count, 1)) {
    return filled("linspace", {count}, start, dtype);
  }
  if (is_integer(dtype)) {
    start = std::trunc(start);
    stop = std::trunc(stop);
  }
  return evenly_spaced(full({}, start, DType::Float64), full({}, stop, DType::Float64), count)
      .to(dtype);
}

Tensor logspace(const Operand& start, const Operand& stop, const Dim& count, double base,
                DType dtype) {
  graph::check_shape("logspace", {count}, DType::Float64);
  // As in PyTorch, the exponents at the ends are rounded to the dtype.
  const auto rounded = [&](const Operand& end) {
    return api::wrap(api::node_as(end, count == 1 ? DType::Float64 : dtype)).to(DType::Float64);
  };
  return pow(base, evenly_spaced(rounded(start), rounded(stop), count)).to(dtype);
}

Tensor eye(const Dim& size, DType dtype) { return eye(size, size, dtype); }

Tensor eye(const Dim& rows, const Dim& columns, DType dtype) {
  graph::check_shape("eye", {rows, columns}, dtype);
  return (api::positions(rows, 1) == api::positions(columns)).to(dtype);
}

Tensor tril(const Tensor& x, const Dim& diagonal) {
  return masked_fill(x, diagonal_numbers("tril", x.shape()) > diagonal, 0);
}

Tensor triu(const Tensor& x, const Dim& diagonal) {
  return masked_fill(x, diagonal_numbers("triu", x.shape()) < diagonal, 0);
}

Tensor one_hot(const Tensor& indices, const Dim& classes, DType dtype) {
  if (!is_integer(indices.dtype())) {
    fail("one_hot: indices are integers, not {}", indices.dtype());
  }
  graph::check_shape("one_hot", {classes}, DType::Int64);
  const Tensor all = api::positions(classes);
  // Looking each index up among the classes is what checks its range.
  const Tensor checked =
      api::wrap(graph::gather(api::node_of(all), {api::node_of(indices)}, false));
  return (unsqueeze(checked, -1) == all).to(dtype);
}

}  // namespace frit
