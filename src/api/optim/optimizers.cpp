#include "frit/optimizers.h"

#include <cmath>

#include "api/nn/layer.h"
#include "frit/mesh.h"
#include "frit/ops/creation.h"
#include "frit/ops/elementwise.h"

namespace frit {
namespace {

constexpr const char* kStepKey = "step";

void require_not_negative(std::string_view op, std::string_view role, double value) {
  if (!(value >= 0 && std::isfinite(value))) {
    fail("{}: the {} must be finite and not negative, and is {}", op, role, value);
  }
}

/// A number that kernels read when they run, in the dtype of x.
Tensor argument(double value, const Tensor& x) {
  return api::wrap(graph::constant(value, x.dtype(), true));
}

std::string moment_key(const std::vector<std::string>& names, size_t moment) {
  return fmt::format("{}.{}", moment / names.size(), names[moment % names.size()]);
}

}  // namespace

Optimizer::Optimizer(const char* name, std::span<const Tensor> parameters, double learning_rate,
                     std::vector<std::string> moments)
    : name_(name), moment_names_(std::move(moments)) {
  set_learning_rate(learning_rate);
  for (const Tensor& parameter : parameters) {
    api::require_floating(name, fmt::format("parameter {}", shapes_.size()), parameter);
    shapes_.push_back(parameter.shape());
    dtypes_.push_back(parameter.dtype());
    for (size_t count = 0; count < moment_names_.size(); ++count) {
      moments_.push_back(contiguous(zeros_like(parameter, graph::compute_type(parameter.dtype()))));
    }
  }
  eval(moments_);
}

void Optimizer::set_learning_rate(double rate) {
  require_not_negative(name_, "learning rate", rate);
  learning_rate_ = rate;
}

void Optimizer::check_step(std::span<const Tensor> parameters,
                           std::span<const Tensor> gradients) const {
  if (parameters.size() != shapes_.size() || gradients.size() != shapes_.size()) {
    fail("{}: it was made for {} parameters, and was given {}, with {} gradients", name_,
         shapes_.size(), parameters.size(), gradients.size());
  }
  for (size_t index = 0; index < shapes_.size(); ++index) {
    for (const auto& [role, x] :
         {std::pair("parameter", &parameters[index]), std::pair("gradient", &gradients[index])}) {
      if (api::peek(*x).is_traced()) {
        fail(
            "{}: a compiled function would replay one step's state for ever: return the "
            "gradients from it, and call step outside",
            name_);
      }
      if (x->shape() != shapes_[index] || x->dtype() != dtypes_[index]) {
        fail("{}: {} {} is {} {}, but it was made for {} {}: keep the parameters in one order",
             name_, role, index, x->dtype(), x->shape(), dtypes_[index], shapes_[index]);
      }
      const Device home = moments_.empty() ? parameters[index].device()
                                           : moments_[index * moment_names_.size()].device();
      if (x->device() != home && x->ndim() != 0) {
        fail("{}: {} {} is on {}, but it was made for {}", name_, role, index, x->device(), home);
      }
    }
  }
}

void Optimizer::step(std::span<Tensor> parameters, std::span<const Tensor> gradients) {
  check_step(parameters, gradients);
  // An error in the gradients, such as a bad index, must come before anything is overwritten.
  eval(gradients);
  ++steps_;
  const size_t count = moment_names_.size();
  for (size_t index = 0; index < parameters.size(); ++index) {
    Tensor value = api::widen(parameters[index], dtypes_[index]);
    update(value, gradients[index].to(value.dtype()),
           std::span(moments_).subspan(index * count, count));
    parameters[index] = value.to(dtypes_[index]);
  }
  std::vector<Tensor> results(parameters.begin(), parameters.end());
  results.insert(results.end(), moments_.begin(), moments_.end());
  eval(results);
}

std::exception_ptr Optimizer::try_step(detail::Flattened& parameters,
                                       const detail::Flattened& gradients) {
  try {
    if (parameters.structure != gradients.structure) {
      fail("{}: the parameters and the gradients differ in a length, a key or a plain value",
           name_);
    }
    step(parameters.tensors, gradients.tensors);
  } catch (...) {
    return std::current_exception();
  }
  return nullptr;
}

std::map<std::string, Tensor> Optimizer::state() const {
  std::map<std::string, Tensor> state{{kStepKey, tensor(steps_)}};
  for (size_t index = 0; index < moments_.size(); ++index) {
    state.emplace(moment_key(moment_names_, index), moments_[index]);
  }
  return state;
}

void Optimizer::load_state(const std::map<std::string, Tensor>& state) {
  if (state.size() != moments_.size() + 1) {
    fail("{}: the state holds {} tensors, not {}: it is of other parameters or another optimizer",
         name_, state.size(), moments_.size() + 1);
  }
  const auto entry = [&](const std::string& key, const Tensor& model) {
    const auto found = state.find(key);
    if (found == state.end() || found->second.shape() != model.shape() ||
        found->second.dtype() != model.dtype()) {
      fail(R"({}: the state lacks a tensor "{}" of {} {}: it is of other parameters or another )"
           "optimizer",
           name_, key, model.dtype(), model.shape());
    }
    return shard_like(found->second, model);
  };
  const auto steps = entry(kStepKey, tensor(steps_)).item<int64_t>();
  require_not_negative(name_, "state's count of steps", static_cast<double>(steps));
  std::vector<Tensor> moments;
  moments.reserve(moments_.size());
  for (const Tensor& moment : moments_) {
    moments.push_back(entry(moment_key(moment_names_, moments.size()), moment));
  }
  moments_ = std::move(moments);
  steps_ = steps;
}

SGD::SGD(std::span<const Tensor> parameters, const SGDOptions& options)
    : Optimizer("SGD", parameters, options.learning_rate,
                std::vector<std::string>(options.momentum != 0 ? 1 : 0, "momentum_buffer")),
      options_(options) {
  require_not_negative("SGD", "momentum", options.momentum);
  require_not_negative("SGD", "weight decay", options.weight_decay);
  if (options.nesterov && options.momentum == 0) {
    fail("SGD: nesterov needs a momentum above 0");
  }
}

void SGD::update(Tensor& parameter, const Tensor& gradient, std::span<Tensor> moments) const {
  Tensor direction =
      options_.weight_decay == 0 ? gradient : gradient + parameter * options_.weight_decay;
  if (options_.momentum != 0) {
    Tensor& velocity = moments[0];
    velocity = velocity * options_.momentum + direction;
    direction = options_.nesterov ? direction + velocity * options_.momentum : velocity;
  }
  parameter -= direction * argument(learning_rate(), parameter);
}

AdamW::AdamW(std::span<const Tensor> parameters, const AdamWOptions& options)
    : Optimizer("AdamW", parameters, options.learning_rate, {"exp_avg", "exp_avg_sq"}),
      options_(options) {
  require_not_negative("AdamW", "eps", options.eps);
  require_not_negative("AdamW", "weight decay", options.weight_decay);
  for (const double beta : {options.beta1, options.beta2}) {
    if (!(beta >= 0 && beta < 1)) {
      fail("AdamW: a beta must be at least 0 and below 1, not {}", beta);
    }
  }
}

void AdamW::update(Tensor& parameter, const Tensor& gradient, std::span<Tensor> moments) const {
  Tensor& mean = moments[0];
  Tensor& square = moments[1];
  mean += (gradient - mean) * (1 - options_.beta1);
  square = square * options_.beta2 + gradient * (1 - options_.beta2) * gradient;

  const auto correction = [&](double beta) { return 1 - std::pow(beta, steps()); };
  const Tensor kept = argument(1 - learning_rate() * options_.weight_decay, parameter);
  const Tensor rate = argument(learning_rate() / correction(options_.beta1), parameter);
  const Tensor deviation = argument(std::sqrt(correction(options_.beta2)), parameter);
  parameter = parameter * kept - rate * mean / (sqrt(square) / deviation + options_.eps);
}

}  // namespace frit
