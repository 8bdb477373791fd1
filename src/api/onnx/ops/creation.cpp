/// Tensors from shapes and patterns, and random ones.

#include "frit/ops/creation.h"
#include <array>
#include <cmath>
#include <numbers>
#include "api/onnx/call.h"
#include "api/ops/primitive.h"
#include "frit/ops/elementwise.h"
#include "frit/ops/indexing.h"
#include "frit/ops/linalg.h"
#include "frit/ops/random.h"
#include "frit/ops/shape.h"

namespace frit::api::onnx {
namespace {

Results constant_of_shape(Call& c) {
  const Shape shape = c.sizes(0);
  const auto fill = c.attribute<Value>("value", Value(zeros({})));
  graph::check_shape("ConstantOfShape", shape, fill.tensor.dtype());
  if (fill.known && fill.known->size() == 1 && graph::is_constant(shape) &&
      shape.numel() <= kMostKnown) {
    return known_value(std::vector<Dim>(shape.numel(), fill.known->front()), shape,
                       fill.tensor.dtype(), c.device);
  }
  return expand(reshape(fill.tensor, {}), shape);
}

Results range(Call& c) {
  const DType dtype = c[0].dtype();
  if (is_floating(dtype)) {
    const auto wide = [&](size_t n) { return reshape(c[n], {}).to(graph::compute_type(dtype)); };
    const Dim count = c.sizes(ceil((wide(1).to(DType::Float64) - wide(0)) / wide(2)))[0];
    return (wide(0) + arange(c.guards.at_most(1, count) ? count : Dim(0)) * wide(2)).to(dtype);
  }
  const Dim start = c.size(0);
  const Dim span = c.size(1) - start;
  const int64_t step = c.guards.pin(c.size(2));
  const Dim steps = ((step < 0 ? -span : span) - 1) / max(Dim(step), -Dim(step)) + 1;
  const Dim count = c.guards.at_most(1, steps) ? steps : Dim(0);
  if (!count.is_constant() || count > kMostKnown || !start.is_constant()) {
    return (arange(count) * step + start).to(dtype);
  }
  Shape elements;
  while (elements.rank() < count) {
    elements.push_back(start + Dim(step) * elements.rank());
  }
  return known_value(elements, {count}, dtype, c.device);
}

Results one_hot(Call& c) {
  const int axis = c.axis(-1, 1);
  const Dim depth = c.size(1);
  const Tensor index = unsqueeze(c[0].to(DType::Int64), axis);
  return where(eq(where(index < 0, index + depth, index), positions(depth, c[0].ndim() - axis)),
               c[2][1], c[2][0]);
}

Results uniform_draw(Call& c) {
  const DType dtype = c.dtype("dtype", c.has(0) ? c[0].dtype() : DType::Float32);
  return uniform(c.number("low", 0), c.number("high", 1),
                 c.has(0) ? c[0].shape() : c.sizes(0, "shape"), dtype);
}

Results normal_draw(Call& c) {
  const DType dtype = c.dtype("dtype", c.has(0) ? c[0].dtype() : DType::Float32);
  return normal(c.number("mean", 0), c.number("scale", 1),
                c.has(0) ? c[0].shape() : c.sizes(0, "shape"), dtype);
}

/// a - b cos(x) + c cos(2x), over one turn.
Tensor cosine_window(Call& call, double a, double b, double c = 0) {
  const Dim size = call.size(0);
  const Tensor x = arange(size).to(DType::Float64) * (2 * std::numbers::pi) /
                   (call.flag("periodic", true) ? size : size - 1);
  return (a - b * cos(x) + c * cos(2 * x)).to(call.dtype("output_datatype", DType::Float32));
}

/// Of frames of [..., samples, 1 or 2], as a product with the waves. It takes quadratic time.
Tensor fourier(const Tensor& frames, const Dim& length, const Dim& bins) {
  const Tensor turns =
      (positions(frames.size(-2), 1) * positions(bins) % length).to(DType::Float64) / length;
  const Tensor angles = turns * (-2 * std::numbers::pi);
  // As in an FFT, the first and the middle bin of a real signal have no imaginary part at all.
  const Tensor sines = where(eq(frac(turns * 2), 0), 0, sin(angles));
  const Tensor waves =
      stack({stack({cos(angles), sines}, -1), stack({-sines, cos(angles)}, -1)}, 1);
  return tensordot(frames, narrow(waves, 1, 0, frames.size(-1)).to(frames.dtype()), 2);
}

Results short_time_fourier(Call& c) {
  const Dim length = c.has(3) ? c.size(3) : c[2].size(0);
  const Tensor signal = c[0].ndim() == 2 ? unsqueeze(c[0], 2) : c[0];
  const Tensor frames = transpose(unfold(signal, 1, length, c.guards.pin(c.size(1))), -1, -2);
  return fourier(c.has(2) ? frames * unsqueeze(c[2], -1) : frames, length,
                 c.flag("onesided", true) ? length / 2 + 1 : length);
}

constexpr auto kOps = std::to_array<Op>({
    {"ConstantOfShape", constant_of_shape, "value"},
    {"Range", range, "stash_type"},
    {"OneHot", one_hot, "axis"},
    {"EyeLike",
     [](Call& c) -> Results {
       return eq(positions(c[0].size(0), 1) + c.integer("k", 0), positions(c[0].size(1)))
           .to(c.dtype("dtype", c[0].dtype()));
     },
     "dtype k"},
    {"RandomUniform", uniform_draw, "dtype high low seed shape"},
    {"RandomUniformLike", uniform_draw, "dtype high low seed"},
    {"RandomNormal", normal_draw, "dtype mean scale seed shape"},
    {"RandomNormalLike", normal_draw, "dtype mean scale seed"},
    {"Bernoulli",
     [](Call& c) -> Results { return bernoulli(c[0]).to(c.dtype("dtype", c[0].dtype())); },
     "dtype seed"},
    {"HannWindow", [](Call& c) -> Results { return cosine_window(c, 0.5, 0.5); },
     "output_datatype periodic"},
    {"BlackmanWindow", [](Call& c) -> Results { return cosine_window(c, 0.42, 0.5, 0.08); },
     "output_datatype periodic"},
    {"HammingWindow",
     [](Call& c) -> Results {
       const double alpha = c.node.opset < 29 ? 25.0 / 46 : 0.54;
       return cosine_window(c, c.number("alpha", alpha), c.number("beta", 1 - alpha));
     },
     "alpha beta output_datatype periodic"},
    {"STFT", short_time_fourier, "onesided"},
});

}  // namespace

std::span<const Op> creation_ops() { return kOps; }

}  // namespace frit::api::onnx
