#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "frit/tensor.h"

#pragma GCC visibility push(default)
namespace frit {

/// An axis whose size may change from call to call without another trace or compile.
struct DynamicAxis {
  /// The argument's position. If it holds several tensors, the axis is dynamic in each.
  int argument = 0;
  /// A negative axis counts from the last.
  int axis = 0;
  /// Axes of one name have one size in each call.
  std::string name;
  /// The range of the size, which each call checks and which ops may rely on.
  int64_t low = 0;
  int64_t high = INT64_MAX;
};

namespace detail {

/// The tensors of a nested value in order, and the length of each vector met on the way.
struct Flattened {
  std::vector<Tensor> tensors;
  std::vector<size_t> lengths;
};

template <typename T>
concept TupleLike = requires { std::tuple_size<std::remove_cvref_t<T>>::value; };

/// Moves from an rvalue, so that a tensor given up by the caller can be overwritten in place.
template <typename T>
void flatten(T&& value, Flattened& flat) {
  if constexpr (std::is_same_v<std::remove_cvref_t<T>, Tensor>) {
    flat.tensors.push_back(std::forward<T>(value));
  } else if constexpr (TupleLike<T>) {
    std::apply([&](auto&&... part) { (flatten(std::forward<decltype(part)>(part), flat), ...); },
               std::forward<T>(value));
  } else {
    flat.lengths.push_back(value.size());
    for (auto& part : value) {
      if constexpr (std::is_lvalue_reference_v<T>) {
        flatten(part, flat);
      } else {
        flatten(std::move(part), flat);
      }
    }
  }
}

/// Rebuilds nested values from their flattened form.
struct Unflattener {
  Flattened flat;
  size_t next_tensor = 0;
  size_t next_length = 0;

  template <typename T>
  void take(T& value) {
    if constexpr (std::is_same_v<T, Tensor>) {
      value = std::move(flat.tensors[next_tensor++]);
    } else if constexpr (TupleLike<T>) {
      std::apply([&](auto&... part) { (take(part), ...); }, value);
    } else {
      value.resize(flat.lengths[next_length++]);
      for (auto& part : value) {
        take(part);
      }
    }
  }
};

template <typename T>
T unflatten(Flattened flat) {
  T value;
  Unflattener{std::move(flat)}.take(value);
  return value;
}

/// The traces and programs of one compiled function.
class TraceCache {
 public:
  using Function = std::function<Flattened(Flattened)>;
  explicit TraceCache(std::vector<DynamicAxis> dynamic_axes);
  /// `signature` tells apart calls whose C++ argument types differ. For each of those arguments,
  /// `ends` counts the tensors up to its last.
  Flattened call(const void* signature, Flattened arguments, std::span<const size_t> ends,
                 const Function& function) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace detail

/// What `compile` returns. Copies share their traces, and threads may call one at the same time.
template <typename Function>
class Compiled {
 public:
  explicit Compiled(Function function, std::vector<DynamicAxis> dynamic_axes = {})
      : function_(std::make_shared<Function>(std::move(function))),
        traces_(std::move(dynamic_axes)) {}

  template <typename... Arguments>
  auto operator()(Arguments&&... arguments) const {
    return call<std::remove_cvref_t<Arguments>...>(std::forward<Arguments>(arguments)...);
  }

  /// For a function of one vector, called with a braced list.
  template <typename Vector = std::vector<Tensor>>
  auto operator()(std::initializer_list<Tensor> arguments) const {
    return (*this)(Vector(arguments));
  }

 private:
  template <typename... Values>
  static inline char signature = 0;

  template <typename... Values, typename... Arguments>
  auto call(Arguments&&... arguments) const {
    using Result = std::remove_cvref_t<std::invoke_result_t<Function&, Values...>>;
    detail::Flattened flat;
    flat.tensors.reserve(sizeof...(Arguments));
    const std::array<size_t, sizeof...(Arguments)> ends{
        (detail::flatten(std::forward<Arguments>(arguments), flat), flat.tensors.size())...};
    const auto traced = [this](detail::Flattened inputs) {
      detail::Flattened outputs;
      auto values = detail::unflatten<std::tuple<Values...>>(std::move(inputs));
      detail::flatten(std::apply(*function_, std::move(values)), outputs);
      return outputs;
    };
    return detail::unflatten<Result>(
        traces_.call(&signature<Values...>, std::move(flat), ends, traced));
  }

  std::shared_ptr<Function> function_;
  detail::TraceCache traces_;
};

/// Traces `function` once for each set of argument shapes and dtypes, and replays its kernels on
/// later calls. Arguments and results are tensors, or vectors, arrays, pairs and tuples of them.
/// Results come back evaluated. Captured tensors keep the values that they had when traced, and
/// random numbers are drawn anew at each call. An argument passed with `std::move` lends its memory
/// to a result, if nothing else can read it. Inside another trace, a differentiation or the life of
/// a `RandomKey`, it is `function` itself that runs, and its results are lazy.
///
/// The size of a dynamic axis is a symbol in the trace, which then serves all its values but 0:
/// `compile(f, {{0, 0, "batch"}, {1, 0, "batch"}})`.
template <typename Function>
Compiled<Function> compile(Function function, std::vector<DynamicAxis> dynamic_axes = {}) {
  return Compiled<Function>(std::move(function), std::move(dynamic_axes));
}

}  // namespace frit
#pragma GCC visibility pop
