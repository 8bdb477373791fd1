/// The values that `compile`, `grad` and the optimizers take and return. A tree is one of:
///
/// - a `Tensor`, which may be undefined, or a `Dim`;
/// - a plain value: a bool, a number, an enumerator or a `std::string`;
/// - a vector, deque, list, array, pair, tuple, optional or ordered map of trees;
/// - a struct of trees that has a `FRIT_STRUCT`.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <exception>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "frit/tensor.h"

/// Makes a struct a tree. It needs a default constructor, and the list must have all its members:
///
///   struct Linear { Tensor weight, bias; };
///   FRIT_STRUCT(Linear, weight, bias);
///
/// It goes in the struct's namespace. In a template, or with private members, it goes inside the
/// struct after `friend`.
// The binding refuses a list that lacks a member, which would otherwise lose its value in silence.
#define FRIT_STRUCT(Type, ...)                                                \
  inline auto frit_members(std::type_identity_t<Type>& frit_value,            \
                           std::type_identity<Type> /*not_a_derived_type*/) { \
    auto& [__VA_ARGS__] = frit_value;                                         \
    return std::tie(__VA_ARGS__);                                             \
  }                                                                           \
  static_assert(true)

#pragma GCC visibility push(default)
namespace frit::detail {

/// All of a tree but its type, its tensors and its Dims.
struct Structure {
  /// Lengths, the presence of optionals, keys and plain values, in the order met.
  std::vector<int64_t> words;
  /// For each undefined tensor, how many tensors of either kind come before it.
  std::vector<size_t> undefined;

  friend bool operator==(const Structure&, const Structure&) = default;
};

struct Flattened {
  /// The defined ones.
  std::vector<Tensor> tensors;
  std::vector<Dim> sizes;
  Structure structure;
};

template <typename T>
concept Word = (std::is_arithmetic_v<T> || std::is_enum_v<T>) && sizeof(T) <= sizeof(int64_t);
template <typename T>
concept Plain = Word<T> || std::same_as<T, std::string>;
template <typename T>
concept Optional = std::same_as<T, std::optional<typename T::value_type>>;
template <typename T>
concept Sequence = requires(T sequence) {
  sequence.resize(sequence.size());
  { *sequence.begin() } -> std::same_as<typename T::value_type&>;
};
/// An order that hangs on a hash table or on a comparator's state would not be rebuilt.
template <typename T>
concept Map = Plain<typename T::key_type> && std::is_empty_v<typename T::key_compare> &&
              requires(T map, typename T::key_type key) { map[key]; };
template <typename T>
concept TupleLike = requires { std::tuple_size<T>::value; };
template <typename T>
concept Struct = requires(T& value) { frit_members(value, std::type_identity<T>()); };

/// Of a tuple or a struct, as something for `std::apply`.
template <typename T>
decltype(auto) members_of(T& value) {
  if constexpr (Struct<T>) {
    return frit_members(value, std::type_identity<T>());
  } else {
    return value;
  }
}

/// The first part of a type that is no tree, or `Nothing`. `|` gives the earlier of two findings.
struct Nothing {};
template <typename T = Nothing>
struct Found {
  using Type = T;
  template <typename Other>
  constexpr auto operator|(Found<Other> /*later*/) const {
    return Found<std::conditional_t<std::same_as<T, Nothing>, Other, T>>();
  }
};

/// `Enclosing` ends the search in a struct that holds others of its own type.
template <typename T, typename... Enclosing>
constexpr auto find_unsupported() {
  if constexpr (std::same_as<T, Tensor> || std::same_as<T, Dim> || Plain<T> ||
                (std::same_as<T, Enclosing> || ...)) {
    return std::conditional_t<std::is_const_v<T>, Found<T>, Found<>>();
  } else if constexpr (std::is_default_constructible_v<T> && !std::is_const_v<T>) {
    if constexpr (Struct<T> || TupleLike<T>) {
      using Members = std::remove_reference_t<decltype(detail::members_of(std::declval<T&>()))>;
      return []<size_t... Place>(std::index_sequence<Place...>) {
        return (Found<>() | ... |
                find_unsupported<std::remove_reference_t<std::tuple_element_t<Place, Members>>, T,
                                 Enclosing...>());
      }(std::make_index_sequence<std::tuple_size_v<Members>>());
    } else if constexpr (Map<T>) {
      return find_unsupported<typename T::mapped_type, Enclosing...>();
    } else if constexpr (Sequence<T> || Optional<T>) {
      return find_unsupported<typename T::value_type, Enclosing...>();
    } else {
      return Found<T>();
    }
  } else {
    return Found<T>();
  }
}

template <typename... Types>
using Unsupported = typename decltype((Found<>() | ... | find_unsupported<Types>()))::Type;
template <typename... Types>
concept Trees = std::same_as<Unsupported<Types...>, Nothing>;

/// The compiler reports each type once, however many transforms meet it. Callers still give their
/// result its proper type, so that no further error follows from its uses.
template <typename Type>
[[noreturn]] void refuse() {
  static_assert(
      std::is_same_v<Type, Nothing>,
      "frit cannot take or return this type, nor void. Use tensors, Dims, numbers and strings, or "
      "vectors, arrays, tuples, optionals and ordered maps of them. For a struct of "
      "those with a default constructor, add FRIT_STRUCT(Name, member, ...) after it.");
  std::terminate();
}

/// With `Moves`, it takes the tensors, so that one given up by the caller can be overwritten in
/// place, and leaves the rest as it was. Otherwise it writes nothing.
template <bool Moves, typename T>
void flatten_parts(T& value, Flattened& flat) {
  auto& [words, undefined] = flat.structure;
  if constexpr (std::same_as<T, Tensor>) {
    if (!value.defined()) {
      undefined.push_back(flat.tensors.size() + undefined.size());
    } else if constexpr (Moves) {
      flat.tensors.push_back(std::move(value));
    } else {
      flat.tensors.push_back(value);
    }
  } else if constexpr (std::same_as<T, Dim>) {
    flat.sizes.push_back(value);
  } else if constexpr (Word<T>) {
    std::memcpy(&words.emplace_back(), &value, sizeof(T));
  } else if constexpr (std::same_as<T, std::string>) {
    words.push_back(std::ssize(value));
    for (size_t at = 0; at < value.size(); at += sizeof(int64_t)) {
      value.copy(reinterpret_cast<char*>(&words.emplace_back()), sizeof(int64_t), at);
    }
  } else if constexpr (Struct<T> || TupleLike<T>) {
    std::apply([&](auto&... part) { (detail::flatten_parts<Moves>(part, flat), ...); },
               detail::members_of(value));
  } else if constexpr (Optional<T>) {
    words.push_back(value.has_value());
    if (value) {
      detail::flatten_parts<Moves>(*value, flat);
    }
  } else {
    words.push_back(std::ssize(value));
    for (auto& part : value) {
      if constexpr (Map<T>) {
        detail::flatten_parts<false>(const_cast<typename T::key_type&>(part.first), flat);
        detail::flatten_parts<Moves>(part.second, flat);
      } else {
        detail::flatten_parts<Moves>(part, flat);
      }
    }
  }
}

/// Appends a tree. An rvalue gives up its tensors.
template <typename T>
void flatten_into(T&& value, Flattened& flat) {
  using Value = std::remove_cvref_t<T>;
  detail::flatten_parts<std::same_as<T, Value>>(const_cast<Value&>(value), flat);
}

template <typename... Values>
Flattened flattened(Values&&... values) {
  Flattened flat;
  (detail::flatten_into(std::forward<Values>(values), flat), ...);
  return flat;
}

/// Rebuilds trees, and takes the tensors out of their flattened form.
class Unflattener {
 public:
  explicit Unflattener(Flattened& flat) : flat_(flat) {}

  /// `value` is new, or has the same structure and then keeps the address of each of its parts.
  template <typename T>
  void fill(T& value) {
    if constexpr (std::same_as<T, Tensor>) {
      value = next_tensor();
    } else if constexpr (std::same_as<T, Dim>) {
      value = flat_.sizes[sizes_++];
    } else if constexpr (Word<T>) {
      std::memcpy(&value, &next_word(), sizeof(T));
    } else if constexpr (std::same_as<T, std::string>) {
      value.resize(next_word());
      for (size_t at = 0; at < value.size(); at += sizeof(int64_t)) {
        std::memcpy(&value[at], &next_word(), std::min(sizeof(int64_t), value.size() - at));
      }
    } else if constexpr (Struct<T> || TupleLike<T>) {
      std::apply([&](auto&... part) { (this->fill(part), ...); }, detail::members_of(value));
    } else if constexpr (Optional<T>) {
      if (next_word() == 0) {
        value.reset();
      } else {
        fill(value ? *value : value.emplace());
      }
    } else if constexpr (Map<T>) {
      T old = std::exchange(value, {});
      for (int64_t left = next_word(); left > 0; --left) {
        typename T::key_type key{};
        fill(key);
        value.insert(old.extract(key));
        fill(value[std::move(key)]);
      }
    } else {
      value.resize(next_word());
      for (auto& part : value) {
        fill(part);
      }
    }
  }

 private:
  const int64_t& next_word() { return flat_.structure.words[words_++]; }

  Tensor next_tensor() {
    const std::vector<size_t>& places = flat_.structure.undefined;
    if (undefined_ < places.size() && places[undefined_] == tensors_ + undefined_) {
      ++undefined_;
      return {};
    }
    return std::move(flat_.tensors[tensors_++]);
  }

  Flattened& flat_;
  /// How many of each have been taken.
  size_t tensors_ = 0;
  size_t sizes_ = 0;
  size_t words_ = 0;
  size_t undefined_ = 0;
};

template <typename T>
T unflatten(Flattened flat) {
  T value{};
  Unflattener(flat).fill(value);
  return value;
}

}  // namespace frit::detail
#pragma GCC visibility pop
