#include "api/transforms/dynamic_axes.h"

#include <algorithm>

#include "graph/ir/fail.h"
#include "graph/symbolic/symbolic.h"

namespace frit::api {
namespace {

constexpr int kStatic = -1;

/// One axis of one tensor, and the declaration that makes it dynamic.
struct Use {
  const DynamicAxis* declared = nullptr;
  const Shape* shape = nullptr;
  int axis = 0;

  const Dim& size() const { return (*shape)[axis]; }
  std::string describe() const {
    return fmt::format("{} on axis {} of argument {}, of shape {}", size(), axis,
                       declared->argument, *shape);
  }
};

Use use_of(const DynamicAxis& declared, const Shape& shape) {
  if (declared.axis < -shape.rank() || declared.axis >= shape.rank()) {
    fail(
        "compile: \"{}\" names axis {} of argument {}, which has shape {}: name an axis that it "
        "has",
        declared.name, declared.axis, declared.argument, shape);
  }
  const Use use{&declared, &shape, declared.axis + (declared.axis < 0 ? shape.rank() : 0)};
  if (use.size().is_constant() && (use.size() < declared.low || use.size() > declared.high)) {
    fail("compile: \"{}\" is {}, but must be {}: pass another size, or widen the range",
         declared.name, use.describe(),
         use.size() < declared.low ? fmt::format("at least {}", declared.low)
                                   : fmt::format("at most {}", declared.high));
  }
  return use;
}

}  // namespace

DynamicAxes::DynamicAxes(std::vector<DynamicAxis> axes) : axes_(std::move(axes)) {
  std::vector<DynamicAxis> names;
  for (const DynamicAxis& axis : axes_) {
    if (axis.name.empty()) {
      fail("compile: axis {} of argument {} has no name: give one, such as \"batch\"", axis.axis,
           axis.argument);
    }
    auto named = std::ranges::find(names, axis.name, &DynamicAxis::name);
    named = named == names.end() ? names.insert(named, axis) : named;
    named->low = std::max<int64_t>({named->low, axis.low, 1});
    named->high = std::min(named->high, axis.high);
    if (named->low > named->high) {
      fail("compile: the range of \"{}\" holds no size above 0: give the lower limit first",
           axis.name);
    }
    symbol_places_.push_back(static_cast<int>(named - names.begin()));
  }
  for (const DynamicAxis& named : names) {
    symbols_.push_back(size_symbol(named.name, named.low, named.high));
  }
}

CallSizes::CallSizes(const DynamicAxes& axes, std::span<const Tensor> tensors,
                     std::span<const size_t> ends)
    : axes_(axes), tensors_(tensors) {
  first_axes_.reserve(tensors.size() + 1);
  first_axes_.push_back(0);
  for (const Tensor& tensor : tensors) {
    first_axes_.push_back(first_axes_.back() + tensor.ndim());
  }
  symbol_places_.assign(first_axes_.back(), kStatic);
  std::pmr::vector<Use> first_uses(axes.symbols_.size(), &memory_);
  for (size_t index = 0; index < axes.axes_.size(); ++index) {
    const DynamicAxis& declared = axes.axes_[index];
    const int symbol = axes.symbol_places_[index];
    if (declared.argument < 0 || declared.argument >= std::ssize(ends)) {
      fail(
          "compile: \"{}\" names an axis of argument {}, but the call has {} arguments: count them "
          "from 0",
          declared.name, declared.argument, ends.size());
    }
    const size_t begin = declared.argument == 0 ? 0 : ends[declared.argument - 1];
    for (size_t tensor = begin; tensor < ends[declared.argument]; ++tensor) {
      const Use use = use_of(declared, tensors[tensor].shape());
      Use& first = first_uses[symbol];
      first = first.declared == nullptr ? use : first;
      if (!graph::may_equal(use.size(), first.size())) {
        fail("compile: \"{}\" is {}, but {}: pass equal sizes, or give the axes different names",
             declared.name, first.describe(), use.describe());
      }
      int& place = symbol_places_[first_axes_[tensor] + use.axis];
      if (place != kStatic && place != symbol) {
        fail("compile: axis {} of argument {} is named both \"{}\" and \"{}\": keep one name",
             use.axis, declared.argument, axes.symbols_[place], declared.name);
      }
      place = use.size() == 0 ? kStatic : symbol;
    }
  }
  values_.reserve(first_uses.size());
  for (const Use& use : first_uses) {
    // A symbol that the trace does not hold still needs a value in its range.
    const bool is_used = use.declared != nullptr && use.size().is_constant() && use.size() != 0;
    values_.push_back(is_used ? use.size().value()
                              : graph::lower_bound(axes.symbols_[values_.size()]));
  }
}

Shape CallSizes::traced_shape(size_t tensor) const {
  Shape shape = tensors_[tensor].shape();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (const int symbol = symbol_of(tensor, axis); symbol != kStatic) {
      shape[axis] = axes_.symbols_[symbol];
    }
  }
  return shape;
}

void CallSizes::add_traced_shape(size_t tensor, runtime::Key& key) const {
  const Shape& shape = tensors_[tensor].shape();
  key.add(shape.rank());
  for (int axis = 0; axis < shape.rank(); ++axis) {
    key.add(symbol_of(tensor, axis) == kStatic ? shape[axis].value() : -1);
  }
}

}  // namespace frit::api
