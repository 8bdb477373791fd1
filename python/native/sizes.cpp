/// Symbolic sizes. In Python one acts as an int, and raises where the outcome depends on its value.

#include "binding.h"

namespace frit::python {
namespace {

using namespace nb::literals;

bool provably_differ(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) {
    return a != b;
  }
  return provably_at_most(a - b, -1) || provably_at_most(1, a - b);
}

bool decided(bool is_true, bool is_false, const Dim& a, const Dim& b) {
  if (!is_true && !is_false) {
    throw Error("how the sizes " + to_string(a) + " and " + to_string(b) +
                " compare depends on their symbols");
  }
  return is_true;
}

bool is_equal(const Dim& a, const Dim& b) { return decided(a == b, provably_differ(a, b), a, b); }

bool is_at_most(const Dim& a, const Dim& b) {
  return decided(provably_at_most(a, b), provably_at_most(1, a - b), a, b);
}

void bind_arithmetic(nb::class_<Size>& size) {
  using Named = std::pair<std::string, Dim (*)(const Dim&, const Dim&)>;
  for (const auto& [name, function] :
       std::initializer_list<Named>{{"add", [](const Dim& a, const Dim& b) { return a + b; }},
                                    {"sub", [](const Dim& a, const Dim& b) { return a - b; }},
                                    {"mul", [](const Dim& a, const Dim& b) { return a * b; }},
                                    {"floordiv", [](const Dim& a, const Dim& b) { return a / b; }},
                                    {"mod", [](const Dim& a, const Dim& b) { return a % b; }}}) {
    const auto op = function;
    size.def(("__" + name + "__").c_str(),
             [op](const Size& self, const Dim& other) { return op(self.dim, other); },
             nb::is_operator());
    size.def(("__r" + name + "__").c_str(),
             [op](const Size& self, const Dim& other) { return op(other, self.dim); },
             nb::is_operator());
  }
  size.def("__neg__", [](const Size& self) { return -self.dim; });
}

/// They are not `is_operator`, or `size == 2.0` would quietly be false.
void bind_comparisons(nb::class_<Size>& size) {
  using In = const Size&;
  size.def(
          "__eq__", [](In a, const Dim& b) { return is_equal(a.dim, b); },
          nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def("__le__", [](In a, const Dim& b) { return is_at_most(a.dim, b); })
      .def("__ge__", [](In a, const Dim& b) { return is_at_most(b, a.dim); })
      .def("__lt__", [](In a, const Dim& b) { return !is_at_most(b, a.dim); })
      .def("__gt__", [](In a, const Dim& b) { return !is_at_most(a.dim, b); })
      .def("__bool__", [](In a) { return !is_equal(a.dim, 0); });
}

}  // namespace

void bind_sizes(nb::module_& module) {
  nb::class_<Size> size(module, "Size");
  size.def("__repr__", [](const Size& self) { return to_string(self.dim); });
  bind_arithmetic(size);
  bind_comparisons(size);
  module.def("size_symbol", &size_symbol, "name"_a, "low"_a, "high"_a)
      .def(
          "smaller", [](const Dim& a, const Dim& b) { return min(a, b); }, "a"_a, "b"_a)
      .def(
          "larger", [](const Dim& a, const Dim& b) { return max(a, b); }, "a"_a, "b"_a)
      .def(
          "provably_equal", [](const Dim& a, const Dim& b) { return a == b; }, "a"_a, "b"_a)
      .def("provably_differ", &provably_differ, "a"_a, "b"_a);
}

}  // namespace frit::python
