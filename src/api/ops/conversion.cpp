/// The same values or bytes in another dtype, place or layout.

#include "api/ops/primitive.h"
#include "api/tensor/promotion.h"
#include "frit/ops/elementwise.h"
#include "frit/ops/shape.h"
#include "graph/autodiff/tape.h"
#include "graph/sharding/sharding.h"

namespace frit {
namespace {

/// The shape of x read as a dtype of another size.
Shape resized_shape(const graph::Node& x, DType dtype) {
  Shape shape = x.shape;
  if (shape.empty() || !graph::may_equal(shape.back() * size_of(x.dtype) % size_of(dtype), 0)) {
    fail("bitcast: cannot read {} {} as {}: it needs a last axis whose bytes are a multiple of {}",
         x.dtype, shape, dtype, size_of(dtype));
  }
  shape.back() = shape.back() * size_of(x.dtype) / size_of(dtype);
  return shape;
}

std::optional<graph::Buffer> resized_shards(const graph::Node& x, DType dtype);

/// The memory of x as elements of another size, if x is in memory and strides can express that.
std::optional<graph::Buffer> resized_buffer(const graph::Node& x, DType dtype) {
  if (x.buffer() == nullptr || graph::is_recorded(x) ||
      (x.shape.back() != 1 && x.buffer()->strides.back() != 1)) {
    return std::nullopt;
  }
  if (graph::is_mesh(x.device)) {
    return resized_shards(x, dtype);
  }
  graph::Buffer alias = *x.buffer();
  if (x.device.kind == DeviceKind::Cuda &&
      reinterpret_cast<uintptr_t>(alias.data) % size_of(dtype) != 0) {
    return std::nullopt;  // a GPU cannot load an element that is not aligned
  }
  for (int axis = 0; axis + 1 < x.shape.rank(); ++axis) {
    const int64_t bytes = alias.strides[axis] * size_of(x.dtype);
    if (bytes % size_of(dtype) != 0 && x.shape[axis] != 1) {
      return std::nullopt;
    }
    alias.strides[axis] = bytes / size_of(dtype);
  }
  alias.strides.back() = 1;
  return alias;
}

std::optional<graph::Buffer> resized_shards(const graph::Node& x, DType dtype) {
  graph::Shards shards = graph::shards_of(x);
  const auto parts_an_element = [&](const Dim& bound) {
    return bound * size_of(x.dtype) % size_of(dtype) != 0;
  };
  const std::span bounds(shards.sharding.bounds.data(), shards.sharding.axis + 1 == x.shape.rank()
                                                            ? shards.sharding.bounds.size()
                                                            : 0);
  if (std::ranges::any_of(bounds, parts_an_element) ||
      (graph::spans_processes(x.device) && !shards.is_packed)) {
    return std::nullopt;
  }
  std::ranges::for_each(bounds,
                        [&](Dim& bound) { bound = bound * size_of(x.dtype) / size_of(dtype); });
  for (graph::NodeRef& part : shards.parts) {
    const std::optional<graph::Buffer> alias =
        part->shape.numel() == 0 ? *part->buffer() : resized_buffer(*part, dtype);
    if (!alias) {
      return std::nullopt;
    }
    part = graph::Node::make(dtype, resized_shape(*part, dtype), *alias, part->device);
  }
  return buffer_of(resized_shape(x, dtype), std::move(shards));
}

/// Where each narrow piece lies in a wide integer, lowest bits first as in memory.
Tensor piece_shifts(DType wide, DType narrow) {
  return (api::positions(size_of(wide) / size_of(narrow)) * (8 * size_of(narrow))).to(wide);
}

Tensor split_integers(const Tensor& x, DType narrow) {
  return flatten((unsqueeze(x, -1) >> piece_shifts(x.dtype(), narrow)).to(narrow), -2);
}

Tensor join_integers(const Tensor& x, DType wide) {
  const Tensor shifts = piece_shifts(wide, x.dtype());
  const int64_t mask = (int64_t{1} << (8 * size_of(x.dtype()))) - 1;
  const Tensor whole = api::provided_at_most(
      x, x.size(-1) % shifts.numel(), 0,
      "bitcast: the bytes of the last axis must be a multiple of {}", size_of(wide));
  const Tensor pieces = unflatten(whole, -1, {x.size(-1) / shifts.numel(), shifts.numel()});
  // The pieces share no bits, so their sum is their union.
  return api::wrap(
      graph::reduce(graph::Op::Add, api::node_of((pieces.to(wide) & mask) << shifts), {-1}));
}

}  // namespace

Tensor Tensor::to(DType dtype) const {
  return this->dtype() == dtype ? *this : api::wrap(graph::cast(api::node_of(*this), dtype));
}

Tensor Tensor::to(Device device) const {
  return this->device() == device ? *this : api::wrap(graph::copy(api::node_of(*this), device));
}

Tensor astype(const Tensor& x, DType dtype) { return x.to(dtype); }

Tensor bitcast(const Tensor& x, DType dtype) {
  if (x.dtype() == dtype) {
    return x;
  }
  if (dtype == DType::Bool) {
    fail("bitcast: cannot read {} as bool, whose bytes are 0 or 1: use to(DType::Bool)", x.dtype());
  }
  if (size_of(dtype) == size_of(x.dtype())) {
    return x.dtype() == DType::Bool ? x.to(dtype)
                                    : api::wrap(graph::bitcast(api::node_of(x), dtype));
  }
  Shape shape = resized_shape(api::peek(x), dtype);
  if (std::optional<graph::Buffer> alias = resized_buffer(api::peek(x), dtype)) {
    return api::wrap(graph::Node::make(dtype, std::move(shape), std::move(*alias), x.device()));
  }
  const Tensor integers = bitcast(x, graph::integer_of_same_size(x.dtype()));
  const DType target = graph::integer_of_same_size(dtype);
  return bitcast(size_of(dtype) < size_of(x.dtype()) ? split_integers(integers, target)
                                                     : join_integers(integers, target),
                 dtype);
}

Tensor detach(const Tensor& x) { return api::wrap(graph::detach(api::node_of(x))); }
Tensor contiguous(const Tensor& x) { return api::wrap(graph::contiguous(api::node_of(x))); }

Tensor detail::assigned(const char* op, const Tensor& target, Tensor result) {
  const graph::Node& before = api::peek(target);
  const graph::Node& after = api::peek(result);
  if (!api::can_pair_all(after.shape, before.shape)) {
    fail("{}: the result has shape {}, and the target {}: assign with = to change the shape", op,
         after.shape, before.shape);
  }
  if (after.dtype == before.dtype) {
    return result;
  }
  if (api::category_of(after.dtype) > api::category_of(before.dtype)) {
    fail("{}: the result is {}, and the target {}: assign with = to change the dtype", op,
         after.dtype, before.dtype);
  }
  return result.to(before.dtype);
}

}  // namespace frit
