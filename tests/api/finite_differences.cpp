#include "api/finite_differences.h"

#include <cmath>

#include "frit/frit.h"
#include "support/support.h"

namespace frit::test {
namespace {

struct Precision {
  double step;
  double tolerance;
};

/// The rounding of the two results costs about 1e-16 / 1e-6, and the curvature less than that.
constexpr Precision kFloat64{1e-6, 1e-7};
/// A few roundings to the 8 bits of bfloat16.
constexpr Precision kNarrow{1, 0x1p-5};

/// The derivative of the weighted sum of the results in one element of one input.
double difference(const Function& function, Tensors inputs, size_t input, size_t element,
                  const std::vector<double>& weights, double step) {
  const std::vector<double> center = values_of(inputs[input]);
  const auto results_at = [&](double offset) {
    std::vector<double> values = center;
    values[element] += offset;
    inputs[input] = tensor(values, inputs[input].shape());
    return values_of(function(inputs));
  };
  const std::vector<double> above = results_at(step);
  const std::vector<double> below = results_at(-step);
  double total = 0;
  for (size_t index = 0; index < weights.size(); ++index) {
    total += weights[index] * (above[index] - below[index]);
  }
  return total / (2 * step);
}

}  // namespace

testing::AssertionResult has_right_gradient(const Function& function, const Tensors& inputs) {
  const auto [result, pull_back] = vjp(function, inputs);
  const Tensor cotangent = random_input(result.shape(), result.dtype());
  const std::vector<double> weights = values_of(cotangent);
  const auto [gradients] = pull_back(cotangent);
  eval(gradients);
  const auto [step, tolerance] = result.dtype() == DType::Float64 ? kFloat64 : kNarrow;
  for (size_t input = 0; input < inputs.size(); ++input) {
    if (gradients[input].shape() != inputs[input].shape()) {
      return testing::AssertionFailure() << "gradient " << input << " is " << gradients[input];
    }
    const std::vector<double> found = gradients[input].to_vector<double>();
    for (size_t element = 0; element < found.size(); ++element) {
      const double expected = difference(function, inputs, input, element, weights, step);
      if (!(std::abs(found[element] - expected) <= tolerance * std::max(1.0, std::abs(expected)))) {
        return testing::AssertionFailure() << "element " << element << " of gradient " << input
                                           << " is " << found[element] << ", not " << expected;
      }
    }
  }
  return testing::AssertionSuccess();
}

Function derivative_of(const Function& function) {
  return [function](const Tensors& inputs) {
    const auto [result, pull_back] = vjp(function, inputs);
    auto [gradients] = pull_back(result + reshape(arange(result.numel()), result.shape()) % 3);
    for (Tensor& gradient : gradients) {
      gradient = flatten(gradient);
    }
    return concat(gradients);
  };
}

}  // namespace frit::test
