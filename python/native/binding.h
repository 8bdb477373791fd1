/// The parts of the module, and how frit's parameter types cross from Python: a size is an int
/// or a symbolic Size, a shape is a sequence of those, and an operand is a tensor or a number.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "frit/frit.h"

namespace frit::python {

namespace nb = nanobind;

void bind_sizes(nb::module_& module);
void bind_tensor(nb::module_& module);
void bind_elementwise(nb::module_& module);
void bind_structure(nb::module_& module);
void bind_layers(nb::module_& module);
void bind_onnx(nb::module_& module);
void bind_programs(nb::module_& module);
void bind_runtime(nb::module_& module);

/// A Dim that is not constant. The others cross as ints.
struct Size {
  Dim dim;
};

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
  static Target make(const std::pair<Dim, Dim>& pair) { return {pair.first, pair.second}; }
  static Target make(const Size* size) { return Target(size->dim); }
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

/// A Size stands in for an int, so that is what signatures say.
template <>
struct type_caster<frit::Dim>
    : frit::python::Converter<frit::Dim, int64_t, const frit::python::Size*> {
  static constexpr auto Name = const_name("int");  // NOLINT(readability-identifier-naming)

  static handle from_cpp(const frit::Dim& dim, rv_policy /*policy*/,
                         cleanup_list* cleanup) noexcept {
    using frit::python::Size;
    return dim.is_constant() ? PyLong_FromLongLong(dim.value())
                             : make_caster<Size>::from_cpp(Size{dim}, rv_policy::move, cleanup);
  }
};
template <>
struct type_caster<frit::Shape> : frit::python::Converter<frit::Shape, std::vector<frit::Dim>> {};
template <>
struct type_caster<frit::Scalar> : frit::python::Converter<frit::Scalar, bool, frit::Dim, double> {
};
template <>
struct type_caster<frit::Operand>
    : frit::python::Converter<frit::Operand, const frit::Tensor*, bool, frit::Dim, double> {};
template <>
struct type_caster<frit::Axes>
    : frit::python::Converter<frit::Axes, int, std::vector<int>, std::monostate> {};
template <>
struct type_caster<frit::Spatial> : frit::python::Converter<frit::Spatial, frit::Dim, frit::Shape> {
};
template <>
struct type_caster<frit::Edges>
    : frit::python::Converter<frit::Edges, std::pair<frit::Dim, frit::Dim>> {};

template <>
struct type_caster<frit::WithIndices> : type_caster<std::pair<frit::Tensor, frit::Tensor>> {
  static handle from_cpp(const frit::WithIndices& found, rv_policy /*policy*/,
                         cleanup_list* cleanup) noexcept {
    return make_caster<Value>::from_cpp(Value(found.values, found.indices), rv_policy::move,
                                        cleanup);
  }
};

}  // namespace nanobind::detail
