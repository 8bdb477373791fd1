#include "frit/quantized.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <vector>

#include "api/nn/block_formats.h"
#include "api/nn/layer.h"
#include "api/transforms/gradient.h"
#include "frit/ops/attention.h"
#include "frit/ops/elementwise.h"
#include "frit/ops/linalg.h"
#include "frit/ops/reduction.h"

namespace frit {
namespace {

/// So many activations share a scale.
constexpr int64_t kActivations = 32;

api::Groups groups_of(const Quantized& weight) {
  return api::groups_of(*api::find_block_format(weight.format()), weight.stored());
}

}  // namespace

Quantized::Quantized(Tensor stored, std::string_view format) : stored_(std::move(stored)) {
  if (format.empty()) {
    return;
  }
  std::vector<std::string_view> names;
  std::ranges::transform(api::block_formats(), std::back_inserter(names), &api::BlockFormat::name);
  const api::BlockFormat& blocks =
      api::block_formats()[api::choice_of("Quantized", "format", format, names)];
  if (stored_.dtype() != DType::UInt8 || stored_.ndim() == 0 ||
      stored_.size(-1) % blocks.bytes != 0) {
    fail(
        "Quantized: {} is stored as uint8 in blocks of {} bytes along the last axis, not as {} of "
        "shape {}",
        format, blocks.bytes, stored_.dtype(), stored_.shape());
  }
  format_ = blocks.name;
}

Shape Quantized::shape() const {
  Shape shape = stored_.shape();
  if (const api::BlockFormat* blocks = api::find_block_format(format_)) {
    shape.back() = shape.back() / blocks->bytes * blocks->weights;
  }
  return shape;
}

Tensor Quantized::decode() const {
  if (format_.empty()) {
    return stored_;
  }
  const auto [codes, scales, offsets] = groups_of(*this);
  const Tensor scaled = unsqueeze(scales, -1) * codes.to(DType::Float32);
  return flatten(offsets ? scaled + unsqueeze(*offsets, -1) : scaled, -2);
}

Tensor linear(const Tensor& x, const Quantized& weight, const std::optional<Tensor>& bias) {
  return linear(x, weight.decode(), bias);
}

Tensor linear_int8(const Tensor& x, const Quantized& weight, const std::optional<Tensor>& bias) {
  const Shape shape = weight.shape();
  if (x.ndim() == 0 || shape.rank() != 2 || !api::can_pair(x.size(-1), shape[1])) {
    fail("linear_int8: the input {} and the weight {} must be [..., In] and [Out, In]", x.shape(),
         shape);
  }
  api::require_floating("linear_int8", "input", x);
  if (weight.format().empty()) {
    return linear(x.to(DType::Float32), weight.stored().to(DType::Float32), bias)
        .to(DType::Float32);
  }
  if (api::is_recorded(x)) {
    fail("linear_int8: rounding has no gradient: use linear, which takes the same weight");
  }
  const auto [codes, scales, offsets] = groups_of(weight);
  const Tensor blocks =
      unflatten(x.to(DType::Float32), -1, {shape[1] / kActivations, kActivations});
  // The least step keeps the quotients finite where a block is all zeros.
  const Tensor step = maximum(max(abs(blocks), -1, true) / 127, std::numeric_limits<float>::min());
  const Tensor levels = unflatten(flatten(round(blocks * reciprocal(step)).to(DType::Int8), -2), -1,
                                  {codes.size(1), codes.size(2)})
                            .to(DType::Int32);

  // These are [..., Out, groups].
  const auto for_each_output = [](const Tensor& of_groups) { return unsqueeze(of_groups, -2); };
  Tensor sums =
      einsum("...gk,ogk->...og", levels, codes.to(DType::Int32)).to(DType::Float32) * scales;
  if (offsets) {
    sums += *offsets *
            for_each_output(api::wrap(graph::reduce(graph::Op::Add, api::node_of(levels), {-1}))
                                .to(DType::Float32));
  }
  const Tensor steps = flatten(repeat_interleave(step, kActivations / codes.size(2), -1), -2);
  const Tensor y = sum(sums * for_each_output(steps), -1);
  if (bias) {
    api::require_broadcast("linear_int8", "bias", *bias, y.shape());
  }
  return bias ? y + bias->to(DType::Float32) : y;
}

Quantized shard(const Quantized& weight, const Mesh& mesh, int axis, int64_t multiple) {
  const api::BlockFormat* blocks = api::find_block_format(weight.format());
  if (blocks != nullptr && multiple > 0 &&
      graph::normalize_axis("shard", axis, weight.shape()) + 1 == weight.stored().ndim()) {
    multiple = multiple / std::gcd(multiple, int64_t{blocks->weights}) * blocks->bytes;
  }
  return {shard(weight.stored(), mesh, axis, multiple), weight.format()};
}

Tensor embedding(const Tensor& indices, const Quantized& weight) {
  return Quantized(embedding(indices, weight.stored()), weight.format()).decode();
}

}  // namespace frit
