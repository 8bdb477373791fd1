/// Gradients in reverse mode. They are lazy tensors like any other, so they fuse with the function
/// itself, and can be differentiated again or compiled. The gradient of a tree (tree.h) has
/// its structure, its Dims and its plain values, and zeros for each tensor that is not floating.
#pragma once

#include <memory>
#include <optional>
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

/// No concept, since Clang would explain at length why one is not satisfied.
template <typename Result>
constexpr bool kHasLoss = std::is_same_v<Result, Tensor>;
template <TupleLike Result>
  requires(std::tuple_size_v<Result> != 0)
constexpr bool kHasLoss<Result> = std::is_same_v<std::tuple_element_t<0, Result>, Tensor>;

template <typename Result>
Tensor loss_in(const Result& result) {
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
    using Result = detail::ResultOf<Function, Input, Others...>;
    static_assert(detail::kHasLoss<Result>,
                  "frit: the function must return a Tensor, or a pair or tuple that starts with "
                  "one. For any other result, use vjp.");
    std::optional<Result> result;
    Input gradient = differentiate(result, input, std::forward<Others>(others)...);
    if constexpr (WithValue) {
      return std::pair(std::move(*result), std::move(gradient));
    } else if constexpr (detail::kHasLoss<Result>) {
      return detail::in_place_of_loss(std::move(gradient), std::move(*result));
    } else {
      return gradient;
    }
  }

 private:
  template <typename Result, typename Input, typename... Others>
  Input differentiate(std::optional<Result>& result, const Input& input, Others&&... others) const {
    if constexpr (detail::Trees<Input> && detail::kHasLoss<Result>) {
      const auto run = [&](detail::Flattened inputs) {
        result.emplace(std::invoke(*function_, detail::unflatten<Input>(std::move(inputs)),
                                   std::forward<Others>(others)...));
        return detail::Flattened{{detail::loss_in(*result)}, {}, {}};
      };
      const char* op = WithValue ? "value_and_grad" : "grad";
      return detail::unflatten<Input>(
          detail::Backward(op, detail::flattened(input), run).gradients());
    } else {
      detail::refuse<detail::Unsupported<Input>>();
    }
  }

  std::shared_ptr<Function> function_;
};

template <typename Function, bool WithValue>
struct detail::Signature<Differentiated<Function, WithValue>> : Signature<Function> {};

/// What `vjp` returns beside the result.
template <typename Result, typename... Inputs>
class Pullback {
 public:
  explicit Pullback(detail::Backward backward) : backward_(std::move(backward)) {}

  std::tuple<Inputs...> operator()(const Result& cotangent) const {
    if constexpr (detail::Trees<Inputs..., Result>) {
      return detail::unflatten<std::tuple<Inputs...>>(backward_(detail::flattened(cotangent)));
    } else {
      detail::refuse<detail::Unsupported<Inputs..., Result>>();
    }
  }

 private:
  detail::Backward backward_;
};

/// The gradient of `function` in its first argument, a tree. The other arguments are passed on as
/// they are. It returns a 0-d floating tensor, or a pair or tuple that starts with one; the
/// gradient takes the place of that tensor, and the rest is passed back.
template <typename Function>
Differentiated<Function, false> grad(Function function) {
  return Differentiated<Function, false>(std::move(function));
}

/// The same, giving a pair: all that `function` returned, and the gradient.
template <typename Function>
Differentiated<Function, true> value_and_grad(Function function) {
  return Differentiated<Function, true>(std::move(function));
}

/// Calls `function`, whose arguments and result are trees. Gives a pair: the result, and a function
/// from a cotangent in the form of the result to a tuple with the gradient of each argument. That
/// may be called any number of times.
template <typename Function, typename... Inputs>
auto vjp(Function&& function, const Inputs&... inputs)
    -> std::pair<detail::ResultOf<Function, Inputs...>,
                 Pullback<detail::ResultOf<Function, Inputs...>, Inputs...>> {
  using Result = detail::ResultOf<Function, Inputs...>;
  if constexpr (detail::Trees<Inputs..., Result>) {
    Result result{};
    const auto run = [&](detail::Flattened flat) {
      result = std::apply(function, detail::unflatten<std::tuple<Inputs...>>(std::move(flat)));
      return detail::flattened(result);
    };
    Pullback<Result, Inputs...> pullback(
        detail::Backward("vjp", detail::flattened(inputs...), run));
    return {std::move(result), std::move(pullback)};
  } else {
    detail::refuse<detail::Unsupported<Inputs..., Result>>();
  }
}

}  // namespace frit
#pragma GCC visibility pop
