/// Random numbers. A draw is fixed when its function is called, so the values depend on the seed
/// and the order of calls alone: not on the order of evaluation, on fusion or on the thread count.
#pragma once

#include <cstdint>
#include <memory>

#include "frit/operand.h"

#pragma GCC visibility push(default)
namespace frit {

/// Restarts the process's random generator. Until it is called the seed is 0.
void manual_seed(uint64_t seed);

/// While one lives, this thread's draws depend on `key` and their order alone, and leave the
/// process's generator where it is. The key is a 0-d int64 tensor, and may be a `Program`'s input.
class RandomKey {
 public:
  explicit RandomKey(const Tensor& key);
  RandomKey(const RandomKey&) = delete;
  RandomKey& operator=(const RandomKey&) = delete;

 private:
  std::shared_ptr<void> generator_;
};

/// Uniform in [0, 1).
Tensor rand(const Shape& shape, DType dtype = DType::Float32);
Tensor rand(const Shape& shape, DType dtype, Device device);
Tensor rand_like(const Tensor& x);
/// Uniform in [low, high).
Tensor uniform(double low, double high, const Shape& shape, DType dtype = DType::Float32);

/// Normal, with mean 0 and variance 1.
Tensor randn(const Shape& shape, DType dtype = DType::Float32);
Tensor randn(const Shape& shape, DType dtype, Device device);
Tensor randn_like(const Tensor& x);
Tensor normal(double mean, double deviation, const Shape& shape, DType dtype = DType::Float32);
/// One draw for each element of the operands, which broadcast together.
Tensor normal(const Operand& mean, const Operand& deviation);
/// The exponential of a normal draw.
Tensor log_normal(double mean, double deviation, const Shape& shape, DType dtype = DType::Float32);
/// Waiting times with mean 1 / `rate`.
Tensor exponential(double rate, const Shape& shape, DType dtype = DType::Float32);
/// The number of trials up to and including the first success.
Tensor geometric(double probability, const Shape& shape, DType dtype = DType::Int64);
/// Half of the draws lie within `width` of the median.
Tensor cauchy(double median, double width, const Shape& shape, DType dtype = DType::Float32);

/// Whole numbers in [low, high), or in [0, high).
Tensor randint(int64_t low, int64_t high, const Shape& shape, DType dtype = DType::Int64);
Tensor randint(int64_t high, const Shape& shape, DType dtype = DType::Int64);

/// 1 with each of the given probabilities and otherwise 0, in the dtype of `probabilities`.
Tensor bernoulli(const Tensor& probabilities);
/// A bool tensor, each element of which is true with the given probability.
Tensor bernoulli(double probability, const Shape& shape);

/// An int64 position along `axis`, which the result drops, drawn from softmax(logits, axis).
Tensor categorical(const Tensor& logits, int axis = -1);

/// The int64 numbers 0 to count - 1, shuffled.
Tensor randperm(const Dim& count);

/// Zeroes each element with the given probability, and scales the others to keep the mean.
Tensor dropout(const Tensor& x, double probability = 0.5, bool training = true);

}  // namespace frit
#pragma GCC visibility pop
