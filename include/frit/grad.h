/// Gradients in reverse mode. They are lazy tensors like any other, so they fuse with the function
/// itself, and can be differentiated again or compiled. A collection is a vector, array, pair or
/// tuple of tensors or of collections, and its gradient has the same form.
#pragma once

#include <memory>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "frit/compile.h"
#include "frit/ops/elementwise.h"

#pragma GCC visibility push(default)
namespace frit {

namespace detail {

/// One run of a function, and the way back from its results. `op` names the caller in errors.
class Backward {
 public:
  Backward(const char* op, Flattened inputs, const std::function<Flattened(Flattened)>& function);
  Flattened operator()(const Flattened& cotangents) const;
  /// For a function whose one result is a single number.
  Flattened gradients() const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

template <typename T>
Flattened flattened(const T& value) {
  Flattened flat;
  flatten(value, flat);
  return flat;
}

template <typename Result>
auto& loss_in(Result& result) {
  if constexpr (TupleLike<Result>) {
    return std::get<0>(result);
  } else {
    return result;
  }
}

template <typename Gradient>
Gradient in_place_of_loss(Gradient gradient, const Tensor& /*loss*/) {
  return gradient;
}

template <typename Gradient, typename Extra>
auto in_place_of_loss(Gradient gradient, std::pair<Tensor, Extra> result) {
  return std::pair(std::move(gradient), std::move(result.second));
}

template <typename Gradient, TupleLike Result>
auto in_place_of_loss(Gradient gradient, Result result) {
  const auto replace = [&](Tensor& /*loss*/, auto&... extra) {
    return std::make_tuple(std::move(gradient), std::move(extra)...);
  };
  return std::apply(replace, result);
}

}  // namespace detail

/// What `grad` and `value_and_grad` return.
template <typename Function, bool WithValue>
class Differentiated {
 public:
  explicit Differentiated(Function function)
      : function_(std::make_shared<Function>(std::move(function))) {}

  /// The default lets a braced list stand for a vector.
  template <typename Input = std::vector<Tensor>, typename... Others>
  auto operator()(const Input& input, Others&&... others) const {
    using Result = std::remove_cvref_t<std::invoke_result_t<Function&, Input, Others...>>;
    static_assert(std::is_same_v<decltype(detail::loss_in(std::declval<Result&>())), Tensor&>,
                  "the function must return a Tensor, or a pair or tuple that starts with one");
    std::unique_ptr<Result> result;
    const auto run = [&](detail::Flattened inputs) {
      result = std::make_unique<Result>(std::invoke(*function_,
                                                    detail::unflatten<Input>(std::move(inputs)),
                                                    std::forward<Others>(others)...));
      return detail::flattened(detail::loss_in(*result));
    };
    const char* op = WithValue ? "value_and_grad" : "grad";
    auto gradient =
        detail::unflatten<Input>(detail::Backward(op, detail::flattened(input), run).gradients());
    if constexpr (WithValue) {
      return std::pair(std::move(*result), std::move(gradient));
    } else {
      return detail::in_place_of_loss(std::move(gradient), std::move(*result));
    }
  }

 private:
  std::shared_ptr<Function> function_;
};

/// The gradient of `function` in its first argument, a floating tensor or a collection. The other
/// arguments are passed on as they are. It returns a 0-d floating tensor, or a pair or tuple that
/// starts with one; the gradient takes the place of that tensor, and the rest is passed back.
template <typename Function>
Differentiated<Function, false> grad(Function function) {
  return Differentiated<Function, false>(std::move(function));
}

/// The same, giving a pair: all that `function` returned, and the gradient.
template <typename Function>
Differentiated<Function, true> value_and_grad(Function function) {
  return Differentiated<Function, true>(std::move(function));
}

/// Calls `function`, whose arguments and result are floating tensors or collections. Gives a pair:
/// the result, and a function from a cotangent in the form of the result to a tuple with the
/// gradient of each argument. That may be called any number of times.
template <typename Function, typename... Inputs>
auto vjp(Function&& function, const Inputs&... inputs) {
  using Arguments = std::tuple<Inputs...>;
  using Result = std::remove_cvref_t<std::invoke_result_t<Function&, Inputs...>>;
  Result result;
  const auto run = [&](detail::Flattened flat) {
    result = std::apply(function, detail::unflatten<Arguments>(std::move(flat)));
    return detail::flattened(result);
  };
  const detail::Backward backward("vjp", detail::flattened(std::tie(inputs...)), run);
  return std::pair(std::move(result), [backward](const Result& cotangent) {
    return detail::unflatten<Arguments>(backward(detail::flattened(cotangent)));
  });
}

}  // namespace frit
#pragma GCC visibility pop
