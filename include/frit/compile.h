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
#include "frit/tree.h"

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

/// The parameters of a function, as a tuple. It is empty if they are templates or overloaded.
template <typename Function>
struct Signature {
  using Parameters = std::tuple<>;
};
template <typename Result, typename... Types>
struct Signature<std::function<Result(Types...)>> {
  using Parameters = std::tuple<std::remove_cvref_t<Types>...>;
};
template <typename Function>
  requires requires(Function function) { std::function(function); }
struct Signature<Function> : Signature<decltype(std::function(std::declval<Function>()))> {};

/// An argument is traced as the type of its parameter where it can be, so 7 may become a `Dim`.
template <typename Parameters, size_t Place, typename Argument>
struct Traced {
  using Type = std::remove_cvref_t<Argument>;
};
template <typename Parameters, size_t Place, typename Argument>
  requires(Place < std::tuple_size_v<Parameters>) &&
          Trees<std::tuple_element_t<Place, Parameters>> &&
          std::is_convertible_v<Argument, std::tuple_element_t<Place, Parameters>>
struct Traced<Parameters, Place, Argument> {
  using Type = std::tuple_element_t<Place, Parameters>;
};

template <typename... Types>
struct TypeList {};

template <typename Function, typename... Arguments, size_t... Place>
auto traced_types(std::index_sequence<Place...> /*places*/) {
  using Parameters = typename Signature<Function>::Parameters;
  return TypeList<typename Traced<Parameters, Place, Arguments>::Type...>();
}

template <typename Function, typename... Values>
using ResultOf = std::remove_cvref_t<std::invoke_result_t<Function&, Values...>>;

template <typename Value, typename Argument>
void flatten_as(Argument&& argument, Flattened& flat) {
  if constexpr (std::same_as<Value, std::remove_cvref_t<Argument>>) {
    detail::flatten_into(std::forward<Argument>(argument), flat);
  } else {
    Value converted = std::forward<Argument>(argument);
    detail::flatten_into(std::move(converted), flat);
  }
}

/// The traces and programs of one compiled function.
class TraceCache {
 public:
  using Function = std::function<Flattened(Flattened)>;
  TraceCache(std::vector<DynamicAxis> dynamic_axes, std::vector<int> constants);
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
  explicit Compiled(Function function, std::vector<DynamicAxis> dynamic_axes = {},
                    std::vector<int> constants = {})
      : function_(std::make_shared<Function>(std::move(function))),
        traces_(std::move(dynamic_axes), std::move(constants)) {}

  template <typename... Arguments>
  auto operator()(Arguments&&... arguments) const {
    return call(
        detail::traced_types<Function, Arguments...>(std::index_sequence_for<Arguments...>()),
        std::forward<Arguments>(arguments)...);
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
    requires(!std::is_invocable_v<Function&, Values...>)
  Tensor call(detail::TypeList<Values...> /*types*/, Arguments&&... /*arguments*/) const {
    static_assert(std::is_invocable_v<Function&, Values...>,
                  "frit: the function does not take these arguments. It must take each by value or "
                  "by const reference, and return what it changes.");
    return {};
  }

  template <typename... Values, typename... Arguments>
  detail::ResultOf<Function, Values...> call(detail::TypeList<Values...> /*types*/,
                                             Arguments&&... arguments) const {
    using Result = detail::ResultOf<Function, Values...>;
    if constexpr (detail::Trees<Values..., Result>) {
      detail::Flattened flat;
      flat.tensors.reserve(sizeof...(Arguments));
      const std::array<size_t, sizeof...(Arguments)> ends{
          (detail::flatten_as<Values>(std::forward<Arguments>(arguments), flat),
           flat.tensors.size())...};
      const auto traced = [this](detail::Flattened inputs) {
        return detail::flattened(
            std::apply(*function_, detail::unflatten<std::tuple<Values...>>(std::move(inputs))));
      };
      return detail::unflatten<Result>(
          traces_.call(&signature<Values...>, std::move(flat), ends, traced));
    } else {
      detail::refuse<detail::Unsupported<Values..., Result>>();
    }
  }

  std::shared_ptr<Function> function_;
  detail::TraceCache traces_;
};

template <typename Function>
struct detail::Signature<Compiled<Function>> : Signature<Function> {};

/// Traces `function` once for each set of argument shapes and dtypes, and replays its kernels on
/// later calls. Arguments and results are trees (tree.h). Other lengths, keys or plain values cause
/// another trace. A `Dim` above 0 is a symbol in the trace, unless the function needs its number.
///
/// Results come back evaluated. Captured values keep what they had when traced, and random numbers
/// are drawn anew at each call. An argument passed with `std::move` lends its memory to a result,
/// if nothing else can read it. Inside another trace, a differentiation or the life of a
/// `RandomKey`, it is `function` itself that runs, and its results are lazy.
///
/// The size of a dynamic axis is a symbol in the trace, which then serves all its values but 0:
/// `compile(f, {{0, 0, "batch"}, {1, 0, "batch"}})`.
///
/// The arguments at the positions `constants` are weights that come back call after call, as those
/// of a model's layers do. Like captured tensors, each set of them is prepared once, and is then
/// kept for as long as the function lives, up to 1,024 sets. All sets share one trace and one
/// program.
template <typename Function>
Compiled<Function> compile(Function function, std::vector<DynamicAxis> dynamic_axes = {},
                           std::vector<int> constants = {}) {
  return Compiled<Function>(std::move(function), std::move(dynamic_axes), std::move(constants));
}

}  // namespace frit
#pragma GCC visibility pop
