/// The parts of the module, and how frit's parameter types cross from Python: sizes are ints,
/// shapes are sequences of ints, and an operand is a tensor or a number.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "frit/frit.h"

namespace frit::python {

namespace nb = nanobind;

void bind_tensor(nb::module_& module);
void bind_elementwise(nb::module_& module);
void bind_structure(nb::module_& module);
void bind_layers(nb::module_& module);
void bind_runtime(nb::module_& module);

/// Makes a `Target` from whatever nanobind can turn into one of the `Sources`.
template <typename Target, typename... Sources>
class Converter {
  using Source = std::variant<Sources...>;
  using SourceCaster = nb::detail::make_caster<Source>;

 public:
  // NOLINTBEGIN(readability-identifier-naming): nanobind looks for these names
  using Value = Target;
  static constexpr auto Name = SourceCaster::Name;
  template <typename>
  using Cast = Target;
  // NOLINTEND(readability-identifier-naming)

  template <typename>
  static constexpr bool can_cast() {
    return true;
  }

  /// Nothing converts implicitly, or an int would pass as a bool and a float as an int.
  bool from_python(nb::handle object, uint32_t /*flags*/,
                   nb::detail::cleanup_list* cleanup) noexcept {
    return source_.from_python(object, 0, cleanup);
  }

  explicit operator Target() {
    return std::visit([](const auto& source) { return make(source); },
                      static_cast<Source&>(source_));
  }

 private:
  static Target make(std::monostate /*none*/) { return Target(); }
  static Target make(const std::pair<int64_t, int64_t>& pair) { return {pair.first, pair.second}; }
  /// An operand only refers to its tensor, which the caller's argument keeps alive.
  static Target make(const Tensor* tensor) { return Target(*tensor); }
  static Target make(const auto& source)
    requires(!std::is_pointer_v<std::remove_cvref_t<decltype(source)>>)
  {
    return Target(source);
  }

  SourceCaster source_;
};

}  // namespace frit::python

namespace nanobind::detail {

template <>
struct type_caster<frit::Dim> : frit::python::Converter<frit::Dim, int64_t> {};
template <>
struct type_caster<frit::Shape> : frit::python::Converter<frit::Shape, std::vector<int64_t>> {};
template <>
struct type_caster<frit::Scalar> : frit::python::Converter<frit::Scalar, bool, int64_t, double> {};
template <>
struct type_caster<frit::Operand>
    : frit::python::Converter<frit::Operand, const frit::Tensor*, bool, int64_t, double> {};
template <>
struct type_caster<frit::Axes>
    : frit::python::Converter<frit::Axes, int, std::vector<int>, std::monostate> {};
template <>
struct type_caster<frit::Spatial>
    : frit::python::Converter<frit::Spatial, int64_t, std::vector<int64_t>> {};
template <>
struct type_caster<frit::Edges>
    : frit::python::Converter<frit::Edges, std::pair<int64_t, int64_t>> {};

}  // namespace nanobind::detail
