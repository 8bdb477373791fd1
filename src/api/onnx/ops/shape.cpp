/// Views and joins.

#include "frit/ops/shape.h"
#include <algorithm>
#include <array>
#include "api/onnx/call.h"
#include "api/ops/primitive.h"
#include "frit/ops/creation.h"
#include "frit/ops/elementwise.h"
#include "frit/ops/indexing.h"

namespace frit::api::onnx {
namespace {

Results shape_of(Call& c) {
  const Shape& shape = c[0].shape();
  const auto bound = [&](const char* name, int64_t usual) {
    const int64_t given = c.integer(name, usual);
    return shape.begin() +
           std::clamp<int64_t>(given < 0 ? given + shape.rank() : given, 0, shape.rank());
  };
  const Shape part(bound("start", 0), std::max(bound("start", 0), bound("end", shape.rank())));
  return known_value(part, {part.size()}, DType::Int64, c.device);
}

Results reshape_to(Call& c) {
  Shape shape = c.sizes(1);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    shape[axis] = c.guards.if_positive(shape[axis]);
    shape[axis] = shape[axis] == 0 && !c.flag("allowzero") ? c[0].size(axis) : shape[axis];
  }
  return reshape(c[0], shape);
}

Results flatten_at(Call& c) {
  const Shape& shape = c[0].shape();
  const auto middle =
      c.integer("axis", 1) == shape.rank() ? shape.end() : shape.begin() + c.axis(1);
  return reshape(c[0], {Shape(shape.begin(), middle).numel(), Shape(middle, shape.end()).numel()});
}

Results squeeze_axes(Call& c) {
  const std::vector<int> axes = c.axes(1, c[0].ndim());
  Shape shape;
  for (int axis = 0; axis < c[0].ndim(); ++axis) {
    const bool is_named = std::ranges::count(axes, axis) != 0;
    if (is_named && c.guards.equal(c[0].size(axis), 1)) {
      continue;
    }
    if (is_named && (c.has(1) || c.has("axes"))) {
      fail("axis {} of {} has more than one element, or none", axis, c[0].shape());
    }
    shape.push_back(c[0].size(axis));
  }
  return reshape(c[0], shape);
}

Results unsqueeze_axes(Call& c) {
  Call::Integers axes = c.constants(1, "axes");
  const auto rank = static_cast<int>(c[0].ndim() + axes.size());
  std::ranges::for_each(axes, [&](int64_t& axis) { axis = axis_among(axis, rank); });
  std::ranges::sort(axes);
  Tensor x = c[0];
  std::ranges::for_each(axes, [&](int64_t axis) { x = unsqueeze(x, static_cast<int>(axis)); });
  return x;
}

Results transpose_axes(Call& c) {
  std::vector<int> order;
  for (const int64_t axis : c.attribute<Call::Integers>("perm", Call::Integers())) {
    order.push_back(axis_among(axis, c[0].ndim()));
  }
  return c.has("perm") ? permute(c[0], order) : transpose(c[0]);
}

Results split_parts(Call& c) {
  const int axis = c.axis(0);
  const Dim extent = c[0].size(axis);
  const auto count = std::max<int64_t>(std::ssize(c.node.outputs), 1);
  Shape sizes(std::vector<Dim>(count, (extent + count - 1) / count));
  for (int64_t part = 0; part < count; ++part) {
    const Dim left = extent - sizes.back() * part;
    sizes[part] = c.guards.at_most(sizes.back(), left) ? sizes.back() : max(left, 0);
  }
  return split(c[0], c.has(1) || c.has("split") ? c.sizes(1, "split") : sizes, axis);
}

/// The guards decide what is clamped, which keeps the sizes simple.
Tensor slice_axis(const Tensor& x, int axis, const Dim& start, const Dim& end, int64_t step,
                  Guards& guards) {
  const Dim extent = x.size(axis);
  const auto clamped = [&](const Dim& given, const Dim& low, const Dim& high) {
    if (given.is_constant() && (given > graph::kMaxBytes || given < -graph::kMaxBytes)) {
      return given > 0 ? high : low;
    }
    const Dim place = guards.at_most(0, given) ? given : given + extent;
    return !guards.at_most(low, place) ? low : guards.at_most(place, high) ? place : high;
  };
  step = std::clamp(step, -graph::kMaxBytes, graph::kMaxBytes);
  const Dim first = clamped(start, 0, step > 0 ? extent : extent - 1);
  const Dim span =
      step > 0 ? clamped(end, 0, extent) - first : first - clamped(end, -1, extent - 1);
  const bool is_empty = extent == 0 || !guards.at_most(1, span);
  return is_empty ? strided(x, axis, 0, 0, step)
                  : strided(x, axis, first, (span - 1) / std::abs(step) + 1, step);
}

Results slice_axes(Call& c) {
  const Shape starts = c.sizes(1, "starts");
  const Shape ends = c.sizes(2, "ends");
  std::vector<int> axes = c.axes(3, c[0].ndim());
  const Call::Integers steps = c.has(4) ? c.constants(4) : Call::Integers(starts.size(), 1);
  if (ends.size() != starts.size() || steps.size() != starts.size() ||
      axes.size() < starts.size()) {
    fail("the starts, ends, axes and steps differ in number");
  }
  Tensor x = c[0];
  for (size_t index = 0; index < starts.size(); ++index) {
    x = slice_axis(x, axes[index], starts[index], ends[index], steps[index], c.guards);
  }
  return x;
}

Results expand_to(Call& c) {
  const std::vector<Tensor> x = c.guards.aligned({c[0], zeros(c.sizes(1))});
  return expand(x[0], graph::broadcast_shapes("Expand", x[0].shape(), x[1].shape()));
}

Results pad_axes(Call& c) {
  const Shape pads = c.sizes(1, "pads");
  const std::vector<int> axes = c.axes(3, c[0].ndim());
  if (pads.size() != 2 * axes.size()) {
    fail("{} pads do not suit {} axes", pads.size(), axes.size());
  }
  std::vector<Edges> edges(c[0].ndim());
  std::vector<graph::Padding> padding(edges.size());
  for (size_t index = 0; index < axes.size(); ++index) {
    edges[axes[index]] = {pads[index], pads[index + axes.size()]};
    padding[axes[index]] = {pads[index], pads[index + axes.size()]};
  }
  const auto mode = static_cast<PadMode>(c.choice("mode", {"constant", "reflect", "edge", "wrap"}));
  if (mode != PadMode::Constant) {
    return pad(c[0], edges, mode);
  }
  const Tensor fill = c.has(2) && c[2].numel() != 0 ? reshape(c[2], {})
                                                    : full({}, c.number("value", 0), c[0].dtype());
  return wrap(graph::pad(node_of(c[0]), padding, node_of(fill)));
}

Results center_crop_pad(Call& c) {
  const Shape sizes = c.sizes(1);
  std::vector<Edges> edges(c[0].ndim());
  for (size_t index = 0; const int axis : c.axes(2, c[0].ndim())) {
    const Dim added = sizes.at(index++) - c[0].size(axis);
    const Dim before = c.guards.at_most(0, added) ? added / 2 : -(-added / 2);
    edges[axis] = {before, added - before};
  }
  return pad(c[0], edges);
}

Results depth_to_space(Call& c) {
  const int64_t block = c.integer("blocksize");
  const bool is_depth_first = c.choice("mode", {"DCR", "CRD"}) == 0;
  const Tensor blocks = is_depth_first
                            ? permute(unflatten(c[0], 1, {block, block, -1}), {0, 3, 4, 1, 5, 2})
                            : permute(unflatten(c[0], 1, {-1, block, block}), {0, 1, 4, 2, 5, 3});
  return flatten(flatten(blocks, 4, 5), 2, 3);
}

Results space_to_depth(Call& c) {
  const int64_t block = c.integer("blocksize");
  const Tensor blocks = unflatten(unflatten(c[0], 3, {-1, block}), 2, {-1, block});
  return flatten(c.choice("mode", {"DCR", "CRD"}) == 0 ? permute(blocks, {0, 3, 5, 1, 2, 4})
                                                       : permute(blocks, {0, 1, 3, 5, 2, 4}),
                 1, 3);
}

constexpr auto kOps = std::to_array<Op>({
    {"Identity", [](Call& c) -> Results { return c.has(0) ? c.inputs[0] : Value(); }},
    {"Shape", shape_of, "start end"},
    {"Size",
     [](Call& c) -> Results { return known_value({c[0].numel()}, {}, DType::Int64, c.device); }},
    {"Reshape", reshape_to, "allowzero"},
    {"Flatten", flatten_at, "axis"},
    {"Squeeze", squeeze_axes, "axes"},
    {"Unsqueeze", unsqueeze_axes, "axes"},
    {"Transpose", transpose_axes, "perm"},
    {"Concat", [](Call& c) -> Results { return concat(c.tensors(), c.axis({})); }, "axis"},
    {"Split", split_parts, "axis split num_outputs"},
    {"Slice", slice_axes, "starts ends axes"},
    {"Expand", expand_to},
    {"Tile", [](Call& c) -> Results { return tile(c[0], c.sizes(1)); }},
    {"Pad", pad_axes, "mode pads value"},
    {"CenterCropPad", center_crop_pad, "axes"},
    {"DepthToSpace", depth_to_space, "blocksize mode"},
    {"SpaceToDepth", space_to_depth, "blocksize mode"},
    {"Trilu",
     [](Call& c) -> Results {
       return (c.flag("upper", true) ? triu : tril)(c[0], c.has(1) ? c.size(1) : Dim(0));
     },
     "upper"},
});

}  // namespace

std::span<const Op> shape_ops() { return kOps; }

}  // namespace frit::api::onnx
