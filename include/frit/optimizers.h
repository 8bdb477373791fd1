/// Optimizers, with the arithmetic and the defaults of torch.optim.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "frit/tensor.h"
#include "frit/tree.h"

#pragma GCC visibility push(default)
namespace frit {

class Optimizer;

namespace detail {

/// What the overloads for trees take, so that they hide neither those for spans nor a copy.
template <typename T>
concept OtherThanSpan =
    !std::convertible_to<const T&, std::span<const Tensor>> && !std::derived_from<T, Optimizer>;

template <typename T>
std::vector<Tensor> tensors_in(const T& tree) {
  if constexpr (Trees<T>) {
    return detail::flattened(tree).tensors;
  } else {
    detail::refuse<Unsupported<T>>();
  }
}

}  // namespace detail

/// What the optimizers share. One is made for a list or a tree (tree.h) of parameters, of which it
/// keeps the shapes alone. Its state is float32 for 16-bit parameters.
class Optimizer {
 public:
  virtual ~Optimizer() = default;

  /// Rebinds each parameter to its next value, and evaluates all in one program. A parameter that
  /// nothing else can read is overwritten in place, and so is the state.
  void step(std::span<Tensor> parameters, std::span<const Tensor> gradients);
  template <detail::OtherThanSpan Parameters>
  void step(Parameters& parameters, const Parameters& gradients) {
    if constexpr (detail::Trees<Parameters>) {
      const detail::Flattened flat_gradients = detail::flattened(gradients);
      detail::Flattened flat;
      detail::flatten_parts<true>(parameters, flat);
      const std::exception_ptr error = try_step(flat, flat_gradients);
      detail::Unflattener(flat).fill(parameters);
      if (error) {
        std::rethrow_exception(error);
      }
    } else {
      detail::refuse<detail::Unsupported<Parameters>>();
    }
  }
  int64_t steps() const { return steps_; }

  /// A new rate causes no compile.
  void set_learning_rate(double rate);
  double learning_rate() const { return learning_rate_; }

  /// All that the steps so far have left, by name, as `save_safetensors` takes it.
  std::map<std::string, Tensor> state() const;
  /// Takes what `state` gave for parameters like these, or throws and changes nothing.
  void load_state(const std::map<std::string, Tensor>& state);

 protected:
  /// Each parameter gets a tensor of zeros for each of `moments`.
  Optimizer(const char* name, std::span<const Tensor> parameters, double learning_rate,
            std::vector<std::string> moments);
  Optimizer(const Optimizer&) = default;
  Optimizer(Optimizer&&) = default;
  Optimizer& operator=(const Optimizer&) = default;
  Optimizer& operator=(Optimizer&&) = default;

 private:
  /// Advances one parameter and its moments, lazily. `steps()` counts this step already.
  virtual void update(Tensor& parameter, const Tensor& gradient,
                      std::span<Tensor> moments) const = 0;
  void check_step(std::span<const Tensor> parameters, std::span<const Tensor> gradients) const;
  /// Returns what `step` throws, since the tensors must go back to their tree either way.
  std::exception_ptr try_step(detail::Flattened& parameters, const detail::Flattened& gradients);

  const char* name_;
  std::vector<Shape> shapes_;
  std::vector<DType> dtypes_;
  std::vector<std::string> moment_names_;
  /// Those of the first parameter, then those of the second, and so on.
  std::vector<Tensor> moments_;
  double learning_rate_ = 0;
  int64_t steps_ = 0;
};

struct SGDOptions {
  double learning_rate = 1e-3;
  double momentum = 0;
  /// This much of the parameter is added to its gradient.
  double weight_decay = 0;
  bool nesterov = false;
};

class SGD final : public Optimizer {
 public:
  explicit SGD(std::span<const Tensor> parameters, const SGDOptions& options = {});
  template <detail::OtherThanSpan Parameters>
  explicit SGD(const Parameters& parameters, const SGDOptions& options = {})
      : SGD(detail::tensors_in(parameters), options) {}

 private:
  void update(Tensor& parameter, const Tensor& gradient, std::span<Tensor> moments) const override;

  SGDOptions options_;
};

struct AdamWOptions {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 1e-2;
};

class AdamW final : public Optimizer {
 public:
  explicit AdamW(std::span<const Tensor> parameters, const AdamWOptions& options = {});
  template <detail::OtherThanSpan Parameters>
  explicit AdamW(const Parameters& parameters, const AdamWOptions& options = {})
      : AdamW(detail::tensors_in(parameters), options) {}

 private:
  void update(Tensor& parameter, const Tensor& gradient, std::span<Tensor> moments) const override;

  AdamWOptions options_;
};

}  // namespace frit
#pragma GCC visibility pop
