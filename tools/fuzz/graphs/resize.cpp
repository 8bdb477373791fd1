#include "fuzz/graphs/resize.h"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>

#include "graph/ir/build.h"
#include "graph/symbolic/symbolic.h"
#include "support/dice.h"
#include "support/listing.h"

namespace frit::test {
namespace {

using namespace graph;
using Operands = std::vector<NodeRef>;

/// For all the nodes of a graph together. A product counts for a fraction of an element.
constexpr int64_t kMostElements = 1'000'000;
constexpr int64_t kProductsPerElement = 32;

/// Pads or crops the far end of each axis.
NodeRef fitted(const NodeRef& x, const Shape& shape) {
  std::vector<Padding> padding(shape.size());
  for (int axis = 0; axis < shape.rank(); ++axis) {
    padding[axis].after = shape[axis] - x->shape[axis];
  }
  return pad(x, padding, constant(1, x->dtype));
}

NodeRef fitted(const NodeRef& x, int axis, const Dim& extent) {
  Shape shape = x->shape;
  shape[axis] = extent;
  return fitted(x, shape);
}

Dim most_positions(const Dim& extent, int64_t step) { return (extent - 1) / std::abs(step) + 1; }

/// The start of `count` positions, as near to the old one as the axis allows.
NodeRef start_within(const NodeRef& start, const Dim& old_extent, const Dim& extent,
                     const Dim& count, int64_t step) {
  const Dim span = (count - 1) * std::abs(step);
  const Dim low = step > 0 ? Dim(0) : span;
  const Dim high = extent - 1 - (step > 0 ? span : Dim(0));
  if (start->op != Op::Constant || start->attributes.varying) {
    return elementwise(Op::Maximum, {elementwise(Op::Minimum, {start, size(high)}), size(low)});
  }
  const auto first = static_cast<int64_t>(start->attributes.bits);
  return size(step > 0 ? min(first, high) : max(first + extent - old_extent, low));
}

/// Extents that were equal stay equal, so most ops need only their new shape.
class Resizer {
 public:
  Resizer(const Case& test, const std::vector<Dim>& sizes) {
    for (size_t i = 0; i < sizes.size(); ++i) {
      extents_.emplace(test.resizable[i], sizes[i]);
    }
    // `compile` names each dynamic axis of an argument, so none may be derived from another.
    for (const Case::Input& input : test.inputs) {
      if (test.route == Route::Compile) {
        settle(input.placeholder->shape, input.placeholder->shape);
      }
    }
  }

  NodeRef rebuild(const Node& old, const Operands& operands) {
    const NodeRef built = build(old, operands);
    return fitted(built, settle(old.shape, built->shape));
  }

 private:
  Dim known_or(const Dim& old, const Dim& otherwise) const {
    const auto found = extents_.find(old);
    return found == extents_.end() ? otherwise : found->second;
  }

  /// What an extent becomes where it is first met, it becomes everywhere.
  Shape settle(const Shape& old, Shape proposed) {
    for (int axis = 0; axis < old.rank(); ++axis) {
      proposed[axis] = extents_.emplace(old[axis], proposed[axis]).first->second;
    }
    return proposed;
  }

  NodeRef build(const Node& old, const Operands& x) {
    const Attributes& attributes = old.attributes;
    const int axis = attributes.axes.empty() ? 0 : attributes.axes[0];
    switch (old.op) {
      case Op::Buffer:
        return placeholder(old.dtype, settle(old.shape, old.shape));
      case Op::Reshape:
        return regroup(old, x[0]);
      case Op::Slice:
        return slice_of(old, x);
      case Op::Window:
        return windows_of(old, x[0]);
      case Op::Pad:
        return padded(old, x);
      case Op::Concat:
        return concat(x, axis);
      case Op::ArgReduce:
        return arg_reduce(attributes.combiner, fitted(x[0], axis, max(x[0]->shape[axis], 1)), axis);
      case Op::Sort:
        return sort(x[0], axis, attributes.descending,
                    min(known_or(old.shape[axis], old.shape[axis]), x[0]->shape[axis]));
      case Op::Gather:
      case Op::Scatter:
        return indexed(old, x);
      case Op::Update:
        return updated(old, x);
      default:
        return Node::make({old.op, old.dtype, old.device, settle(old.shape, old.shape), attributes},
                          x);
    }
  }

  /// A new extent is a product of neighbouring axes, or a share of one, if the old one was.
  Dim regrouped(const Dim& extent, const Shape& old, const Shape& now) const {
    for (int first = 0; first < old.rank() && !extents_.contains(extent); ++first) {
      for (int end = first + 1; end <= old.rank(); ++end) {
        const Dim product = Shape(old.begin() + first, old.begin() + end).numel();
        if (product != 0 && product % extent == 0) {
          return Shape(now.begin() + first, now.begin() + end).numel() / (product / extent);
        }
      }
    }
    return known_or(extent, extent);
  }

  NodeRef regroup(const Node& old, const NodeRef& x) {
    Shape shape;
    for (const Dim& extent : old.shape) {
      shape.push_back(regrouped(extent, old.operands()[0]->shape, x->shape));
    }
    shape = settle(old.shape, shape);
    const Dim count = x->shape.numel();
    return reshape(count == shape.numel() ? x : fitted(reshape(x, {count}), {shape.numel()}),
                   shape);
  }

  /// A run that covered most of its axis grows with it.
  NodeRef slice_of(const Node& old, const Operands& x) const {
    const int axis = old.attributes.axes[0];
    const int64_t step = old.attributes.steps[0];
    const Dim& old_extent = old.operands()[0]->shape[axis];
    const Dim most = most_positions(x[0]->shape[axis], step);
    const Dim spare = most_positions(old_extent, step) - old.shape[axis];
    const Dim natural = spare < old.shape[axis] ? max(most - spare, 0) : old.shape[axis];
    const Dim count = min(known_or(old.shape[axis], natural), most);
    return slice(x[0], axis, start_within(x[1], old_extent, x[0]->shape[axis], count, step), count,
                 step);
  }

  NodeRef windows_of(const Node& old, const NodeRef& x) const {
    const int axis = old.attributes.axes[0];
    const std::vector<int64_t>& steps = old.attributes.steps;
    const Dim width = max(known_or(old.shape.back(), old.shape.back()), 1);
    const Dim extent = max(x->shape[axis], (width - 1) * steps[1] + 1);
    return window(fitted(x, axis, extent), axis, width, steps[0], steps[1]);
  }

  static NodeRef padded(const Node& old, const Operands& x) {
    std::vector<Padding> padding;
    for (int axis = 0; axis < old.shape.rank(); ++axis) {
      const Dim& before = old.attributes.offsets[axis];
      const int64_t step = old.attributes.steps[axis];
      const auto end_of = [&](const Node& inside) {
        return before + max((inside.shape[axis] - 1) * step + 1, 0);
      };
      const Dim after = old.shape[axis] - end_of(*old.operands()[0]);
      padding.push_back({before, max(after, -end_of(*x[0])), step - 1});
    }
    return pad(x[0], padding, x[1]);
  }

  static NodeRef indexed(const Node& old, const Operands& x) {
    const bool wraps = old.attributes.wrap_negative;
    Shape shape = x[0]->shape;
    Operands indices(x.end() - shape.rank(), x.end());
    for (int axis = 0; axis < shape.rank(); ++axis) {
      const Node* index = (old.operands().end() - shape.rank())[axis].get();
      index = index->op == Op::Reshape ? index->operands()[0].get() : index;
      const bool is_carried =
          index->op == Op::Iota && index->shape[0] == old.operands()[0]->shape[axis];
      if (!is_carried) {
        shape[axis] = max(shape[axis], 1);
        indices[axis] = elementwise(wraps ? Op::Fmod : Op::Remainder,
                                    {cast(indices[axis], DType::Int64), size(shape[axis])});
      }
    }
    const Op combiner = old.attributes.combiner;
    return old.op == Op::Gather
               ? gather(fitted(x[0], shape), indices, wraps)
               : scatter(combiner == Op::Store ? std::nullopt : std::optional(combiner),
                         fitted(x[0], shape), x[1], indices, wraps);
  }

  static NodeRef updated(const Node& old, const Operands& x) {
    Shape region = x[1]->shape;
    std::vector<Placement> placements;
    for (const int axis : old.attributes.axes) {
      const int64_t step = old.attributes.steps[placements.size()];
      const Dim& extent = x[0]->shape[axis];
      region[axis] = min(region[axis], most_positions(extent, step));
      placements.push_back(
          {axis,
           start_within(x[2 + placements.size()], old.shape[axis], extent, region[axis], step),
           step});
    }
    return update(x[0], fitted(x[1], region), placements);
  }

  std::map<int64_t, Dim> extents_{{0, 0}, {1, 1}};
};

bool is_affordable(const Case& test) {
  Dim elements = 0;
  for (const Node* node : nodes_under(test.roots())) {
    elements += node->shape.numel() + count_products(*node) / kProductsPerElement;
  }
  for (const Case::Input& input : test.inputs) {
    elements += input.placeholder->shape.numel();
  }
  return elements <= kMostElements;
}

std::optional<Case> resized_if_affordable(const Case& test, const Shape& sizes) {
  try {
    const Case instance = resized(test, sizes);
    return is_affordable(instance) ? std::optional(instance) : std::nullopt;
  } catch (const Error& error) {
    if (std::string_view(error.what()).find("overflows") == std::string_view::npos) {
      throw;
    }
    return std::nullopt;
  }
}

NodeRef refilled(const Node& memory, const Node& like) {
  const Estimates old = elements_of(memory);
  Estimates values(like.shape.numel());
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = old[i % old.size()];
  }
  HostArray array = array_of(like, striding_of(memory));
  array.fill(values);
  return input_from(std::move(array)).memory;
}

}  // namespace

Case with_extents_in_use(Case test) {
  std::erase_if(test.resizable, [&](int64_t extent) {
    return std::ranges::none_of(test.inputs, [&](const Case::Input& input) {
      return std::ranges::count(input.placeholder->shape, Dim(extent)) != 0;
    });
  });
  return test;
}

Case resized(const Case& test, const std::vector<Dim>& sizes) {
  // An input that is only stored to is under no result.
  std::vector<NodeRef> roots = test.roots();
  for (const Case::Input& input : test.inputs) {
    roots.push_back(input.placeholder);
  }
  Resizer resizer(test, sizes);
  roots = copy_graph(roots, std::bind_front(&Resizer::rebuild, &resizer));
  Case result = test;
  for (size_t i = 0; i < test.inputs.size(); ++i) {
    result.inputs[i].placeholder = roots[test.results.size() + i];
  }
  for (size_t i = 0; i < test.results.size(); ++i) {
    auto& [value, striding, destination] = result.results[i];
    value = roots[i];
    if (destination) {
      destination = result.inputs[&test.input_of(*destination) - test.inputs.data()].placeholder;
    }
  }
  return result;
}

std::optional<Case> instance_of(const Case& test, const std::vector<int64_t>& sizes) {
  std::optional<Case> instance = resized_if_affordable(test, Shape(sizes));
  if (!instance) {
    return std::nullopt;
  }
  std::map<const Node*, NodeRef> memories;
  for (Case::Input& input : instance->inputs) {
    NodeRef& memory = memories[input.memory.get()];
    memory = memory ? memory : refilled(*input.memory, *input.placeholder);
    input.memory = memory;
  }
  return instance;
}

std::vector<std::vector<int64_t>> sizes_to_try(const Case& test) {
  const std::vector<int64_t>& own = test.resizable;
  Dice dice(std::accumulate(own.begin(), own.end(), int64_t{0}));
  std::vector<std::vector<int64_t>> rounds{own};
  const auto add_round = [&](int chance, std::initializer_list<int64_t> choices) {
    std::vector<int64_t> sizes = own;
    for (int64_t& size : sizes) {
      size = dice.percent(chance) ? dice.one_of(choices) : size + dice.between(1, 9);
    }
    sizes[dice.below(std::ssize(sizes))] = dice.one_of(choices);
    rounds.push_back(sizes);
  };
  add_round(50, {15, 16, 17, 23, 31, 32, 33});
  add_round(50, {47, 63, 64, 65, 97, 129});
  add_round(100, {2, 3, 4, 5, 7, 8, 9});
  add_round(0, {255, 256, 257, 385, 515, 1025});
  add_round(0, {2049, 4099, 20001, 70003});
  add_round(100, {200, 360, 641});
  add_round(30, {1});
  add_round(30, {0});
  return rounds;
}

Striding striding_of(const Node& memory) {
  const Buffer& buffer = *memory.buffer();
  if (reinterpret_cast<uintptr_t>(buffer.data) % size_of(memory.dtype) != 0) {
    return Striding::Unaligned;
  }
  return *std::ranges::find(kAllStridings, buffer.strides,
                            [&](Striding striding) { return strides_for(memory.shape, striding); });
}

}  // namespace frit::test
