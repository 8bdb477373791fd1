#include "frit/ops/random.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "api/nn/layer.h"
#include "api/ops/generator.h"
#include "frit/ops/backward.h"
#include "frit/ops/creation.h"
#include "frit/ops/elementwise.h"
#include "frit/ops/reduction.h"
#include "frit/ops/sort.h"

namespace frit {
namespace {

void require_floating_draw(std::string_view op, const Shape& shape, DType dtype) {
  if (!is_floating(dtype)) {
    fail("{}: draws floating numbers, not {}: use randint for integers", op, dtype);
  }
  graph::check_shape(op, shape, dtype);
}

Tensor draw_bits(const Shape& shape) { return api::wrap(api::random_bits(shape)); }

int significand_bits(DType dtype) {
  switch (dtype) {
    case DType::BFloat16:
      return 8;
    case DType::Float16:
      return 11;
    case DType::Float32:
      return std::numeric_limits<float>::digits;
    default:
      return std::numeric_limits<double>::digits;
  }
}

/// The lowest `count` bits as a fraction of 1, in the dtype in which `dtype` is computed.
Tensor fraction(const Tensor& bits, int count, DType dtype) {
  // Before AVX-512, only 32-bit integers become floats a vector at a time.
  const Tensor word = count < 32 ? bits.to(DType::Int32) : bits;
  return api::widen(word & ((int64_t{1} << count) - 1), dtype) * std::ldexp(1.0, -count);
}

/// Uniform in [0, 1), on a grid that the dtype holds exactly, so that nothing rounds up to 1.
Tensor unit_interval(const Tensor& bits, DType dtype) {
  return fraction(bits, significand_bits(dtype), dtype);
}

/// Uniform in (0, 1), in float32 or float64. It is as fine near 0 as the bits allow, for the sake
/// of tails and small probabilities. For float32 it leaves the upper 32 bits unused.
Tensor open_interval(const Tensor& bits, DType dtype) {
  const DType wide = graph::compute_type(dtype);
  const int count = wide == DType::Float64 ? 62 : 31;
  const double below_one = 1 - std::ldexp(1.0, -significand_bits(wide));
  return minimum(fraction(bits, count, wide) + std::ldexp(0.5, -count), below_one);
}

/// The Box-Muller transform, in float32 or float64.
Tensor standard_normal(std::string_view op, const Shape& shape, DType dtype) {
  require_floating_draw(op, shape, dtype);
  const DType wide = graph::compute_type(dtype);
  const Tensor bits = draw_bits(shape);
  const Tensor angle_bits = wide == DType::Float64 ? draw_bits(shape) : bits >> 32;
  const Tensor radius = sqrt(log(open_interval(bits, wide)) * -2);
  return radius * cos(unit_interval(angle_bits, wide) * (2 * std::numbers::pi));
}

/// Exponential with mean 1, and never 0, since callers take logarithms and quotients of it.
Tensor waiting_times(const Shape& shape) {
  return -log(maximum(rand(shape, DType::Float64), std::ldexp(1.0, -54)));
}

void require_positive(std::string_view op, std::string_view role, double value) {
  if (!(value > 0)) {
    fail("{}: the {} must be positive, not {}", op, role, value);
  }
}

}  // namespace

void manual_seed(uint64_t seed) { api::seed_generator(seed); }

RandomKey::RandomKey(const Tensor& key) {
  if (key.dtype() != DType::Int64 || key.ndim() != 0) {
    fail("RandomKey: the key must be a 0-d int64 tensor, not {} {}", key.dtype(), key.shape());
  }
  generator_ = std::make_shared<api::TracedGenerator>(api::node_of(key));
}

Tensor rand(const Shape& shape, DType dtype) {
  require_floating_draw("rand", shape, dtype);
  return unit_interval(draw_bits(shape), dtype).to(dtype);
}

Tensor rand_like(const Tensor& x) { return api::created_like(x, rand(x.shape(), x.dtype())); }

Tensor uniform(double low, double high, const Shape& shape, DType dtype) {
  require_floating_draw("uniform", shape, dtype);
  const auto is_finite = [](double value, DType in) {
    return std::isfinite(graph::from_bits(graph::to_bits(value, in), in).to<double>());
  };
  const DType wide = graph::compute_type(dtype);
  if (low > high || !is_finite(low, dtype) || !is_finite(high, dtype) ||
      !is_finite(high - low, wide)) {
    fail("uniform: [{}, {}) must be an ascending range that is finite in {}", low, high, dtype);
  }
  const Tensor values = (rand(shape, wide) * (high - low) + low).to(dtype);
  // Rounding can reach the end that is left out.
  return where(values < full({}, high, dtype), values, low);
}

Tensor randn(const Shape& shape, DType dtype) {
  return standard_normal("randn", shape, dtype).to(dtype);
}

Tensor randn_like(const Tensor& x) { return api::created_like(x, randn(x.shape(), x.dtype())); }

Tensor normal(double mean, double deviation, const Shape& shape, DType dtype) {
  if (!(deviation >= 0)) {
    fail("normal: the standard deviation cannot be {}", deviation);
  }
  return (standard_normal("normal", shape, dtype) * deviation + mean).to(dtype);
}

Tensor normal(const Operand& mean, const Operand& deviation) {
  const DType dtype = api::floating_type(api::result_type("normal", {mean, deviation}));
  const Tensor centre = api::widen(mean, dtype);
  const Tensor spread = api::widen(deviation, dtype);
  const Shape shape = graph::broadcast_shapes("normal", centre.shape(), spread.shape());
  const bool is_known = !deviation.is_tensor() && deviation.scalar().to<double>() >= 0;
  const Tensor valid = is_known ? spread
                                : checked(spread, spread >= 0,
                                          "normal: a standard deviation cannot be negative or NaN");
  return (standard_normal("normal", shape, dtype) * valid + centre).to(dtype);
}

Tensor log_normal(double mean, double deviation, const Shape& shape, DType dtype) {
  require_floating_draw("log_normal", shape, dtype);
  require_positive("log_normal", "standard deviation", deviation);
  return exp(normal(mean, deviation, shape, graph::compute_type(dtype))).to(dtype);
}

Tensor exponential(double rate, const Shape& shape, DType dtype) {
  require_floating_draw("exponential", shape, dtype);
  require_positive("exponential", "rate", rate);
  return (waiting_times(shape) / rate).to(dtype);
}

Tensor geometric(double probability, const Shape& shape, DType dtype) {
  if (!(probability > 0 && probability < 1)) {
    fail("geometric: the probability must be above 0 and below 1, not {}", probability);
  }
  graph::check_shape("geometric", shape, dtype);
  return ceil(waiting_times(shape) / -std::log1p(-probability)).to(dtype);
}

Tensor cauchy(double median, double width, const Shape& shape, DType dtype) {
  require_floating_draw("cauchy", shape, dtype);
  require_positive("cauchy", "width", width);
  const Tensor angles = (rand(shape, graph::compute_type(dtype)) - 0.5) * std::numbers::pi;
  return (tan(angles) * width + median).to(dtype);
}

Tensor randint(int64_t low, int64_t high, const Shape& shape, DType dtype) {
  if (low >= high) {
    fail("randint: [{}, {}) is empty: the upper end is left out", low, high);
  }
  const bool is_exact = is_floating(dtype) ? low >= -(int64_t{1} << significand_bits(dtype)) &&
                                                 high - 1 <= int64_t{1} << significand_bits(dtype)
                        : dtype == DType::Bool
                            ? low >= 0 && high <= 2
                            : api::fits(low, dtype) && api::fits(high - 1, dtype);
  if (!is_exact) {
    fail("randint: {} cannot hold every number in [{}, {})", dtype, low, high);
  }
  graph::check_shape("randint", shape, dtype);
  const Tensor bits = draw_bits(shape);
  const auto count = static_cast<int64_t>(static_cast<uint64_t>(high) - static_cast<uint64_t>(low));
  // A count that wraps covers half of all int64 values, so one subtraction reduces any of the rest.
  return (count > 0 ? bits % count + low : where(bits >= low && bits < high, bits, bits - count))
      .to(dtype);
}

Tensor randint(int64_t high, const Shape& shape, DType dtype) {
  return randint(0, high, shape, dtype);
}

Tensor bernoulli(const Tensor& probabilities) {
  api::require_floating("bernoulli", "probabilities", probabilities);
  const DType dtype = probabilities.dtype();
  const Tensor draws = open_interval(draw_bits(probabilities.shape()), dtype);
  const Tensor p = api::widen(probabilities, dtype);
  return checked(draws < p, (p >= 0) & (p <= 1), "bernoulli: a probability must be from 0 to 1")
      .to(dtype);
}

Tensor bernoulli(double probability, const Shape& shape) {
  api::require_probability("bernoulli", "probability", probability);
  return open_interval(draw_bits(shape), DType::Float32) < probability;
}

Tensor categorical(const Tensor& logits, int axis) {
  api::require_floating("categorical", "logits", logits);
  axis = graph::normalize_axis("categorical", axis, logits.shape());
  if (logits.size(axis) == 0) {
    fail("categorical: axis {} of {} is empty, so there is nothing to draw", axis, logits.shape());
  }
  // Gumbel's trick: of exponential waiting times with rates exp(logits), take the shortest.
  const Tensor times = -log1p(-open_interval(draw_bits(logits.shape()), logits.dtype()));
  return argmax(api::widen(logits, logits.dtype()) - log(times), axis);
}

Tensor randperm(const Dim& count) {
  graph::check_shape("randperm", {count}, DType::Int64);
  return argsort(draw_bits({count}));
}

std::tuple<Tensor, Tensor> native_dropout(const Tensor& x, double probability) {
  api::require_floating("dropout", "input", x);
  const Tensor kept = !bernoulli(probability, x.shape());
  const double scale = probability == 1 ? 0 : 1 / (1 - probability);
  return {(api::widen(x, x.dtype()) * kept * scale).to(x.dtype()), kept};
}

Tensor dropout(const Tensor& x, double probability, bool training) {
  api::require_probability("dropout", "probability", probability);
  return training && probability != 0 ? std::get<0>(native_dropout(x, probability)) : x;
}

}  // namespace frit
