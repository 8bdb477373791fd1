#include "graph/ir/build.h"

#include <algorithm>
#include <span>

#include "graph/ir/alias.h"
#include "graph/ir/device.h"
#include "graph/ir/fail.h"
#include "graph/ir/shape.h"
#include "graph/sharding/sharding.h"
#include "graph/symbolic/symbolic.h"

namespace frit::graph {
namespace {

NodeRef make(Op op, DType dtype, Shape shape, std::vector<NodeRef>&& operands,
             Attributes&& attributes = {}) {
  check_shape(info(op).name, shape, dtype);
  const auto [device, rival] = choose_device(operands);
  if (rival) {
    fail("{}: the operands are on {} and {}: move one with {}", info(op).name, device, *rival,
         is_mesh(device) || is_mesh(*rival) ? "shard or replicate" : "to(device)");
  }
  NodeRef node =
      Node::make({op, dtype, device, std::move(shape), std::move(attributes)}, std::move(operands));
  // An alias is a new source, which no gradient would get past, and which is not portable.
  const bool may_alias = node->tapes.empty() && (!node->is_portable() || node->shape.empty());
  if (may_alias && (is_view(op) || op == Op::Bitcast || op == Op::Contiguous)) {
    if (std::optional<Buffer> alias = alias_of(*node, node->operands())) {
      return Node::make(dtype, std::move(node->shape), std::move(*alias), device);
    }
  }
  return node;
}

void require_same_dtype(std::string_view op, const NodeRef& a, const NodeRef& b) {
  if (a->dtype != b->dtype) {
    fail("{}: the dtypes {} and {} differ: convert one with to(dtype)", op, a->dtype, b->dtype);
  }
}

void require_combiner(Op op) {
  expect(op == Op::Add || op == Op::Mul || op == Op::Maximum || op == Op::Minimum,
         "the combiner is Add, Mul, Maximum or Minimum");
}

/// Checks as much of start, start + step, ... as is known before the start has a value. Returns the
/// step, or 1 where it is never taken, so that a huge one cannot overflow a stride.
int64_t check_positions(std::string_view op, const Dim& extent, const NodeRef& start,
                        const Dim& count, int64_t step) {
  if (start->dtype != DType::Int64 || !start->shape.empty()) {
    fail("{}: a start is a 0-d int64 tensor, not {} {}", op, start->dtype, start->shape);
  }
  if (step == 0) {
    fail("{}: the step cannot be zero", op);
  }
  if (provably_at_most(count, 0)) {
    return 1;
  }
  const Dim span = (count - 1) * step;
  const Dim first = known_value(*start).value_or(step < 0 ? -span : Dim(0));
  for (const Dim& position : {first, first + span}) {
    if ((provably_at_most(position, -1) || provably_at_most(extent, position)) &&
        provably_at_most(1, count)) {
      throw IndexError(
          fmt::format("{}: index {} is out of range for an axis of size {}", op, position, extent));
    }
  }
  return count == 1 ? 1 : step;
}

Shape indexed_shape(std::string_view op, Shape shape, const NodeRef& indexed,
                    const std::vector<NodeRef>& indices) {
  if (indices.size() != indexed->shape.size()) {
    fail("{}: a tensor of shape {} takes {} indices, not {}", op, indexed->shape,
         indexed->shape.size(), indices.size());
  }
  for (const NodeRef& index : indices) {
    if (!is_integer(index->dtype)) {
      fail("{}: indices are integers, not {}", op, index->dtype);
    }
    shape = broadcast_shapes(op, shape, index->shape);
  }
  if (indexed->shape.numel() == 0 && provably_at_most(1, shape.numel())) {
    throw IndexError(
        fmt::format("{}: every index is out of range for the empty shape {}", op, indexed->shape));
  }
  return shape;
}

/// Puts the batch axes first, and the reduced ones last or straight after them.
NodeRef arrange_for_contract(const NodeRef& x, std::vector<int> named,
                             const std::vector<int>& reduced, bool reduced_last) {
  const auto batch = std::ssize(named);
  named.insert(named.end(), reduced.begin(), reduced.end());
  named = normalize_axes("contract", named, x->shape);
  std::vector<int> others = first_axes(x->shape.rank());
  std::erase_if(others, [&](int axis) { return std::ranges::count(named, axis) != 0; });
  named.insert(reduced_last ? named.begin() + batch : named.end(), others.begin(), others.end());
  return cast(permute(x, named), compute_type(x->dtype));
}

NodeRef make_copy(const NodeRef& x, Device device, bool created, Attributes split = {}) {
  if (x->device == device && !is_mesh(device)) {
    return x;
  }
  split.generated =
      x->device == device || x->is_host_scalar() ||
      (x->is_portable() && (created || is_mesh(device) || x->device == Device::cpu()));
  return Node::make({Op::Copy, x->dtype, device, x->shape, std::move(split)}, {x});
}

/// A value leaves a mesh whole, through the first member in this process.
NodeRef off_other_mesh(const NodeRef& x, Device device) {
  return is_mesh(x->device) && x->device != device
             ? make_copy(distribute(x, x->device, {}), members_of(x->device).devices[0], false)
             : x;
}

}  // namespace

NodeRef placeholder(DType dtype, Shape shape, Device device) {
  check_shape("placeholder", shape, dtype);
  return Node::make({Op::Buffer, dtype, device, std::move(shape)}, {});
}

NodeRef constant(const Scalar& value, DType dtype, bool varying) {
  return Node::make(
      {Op::Constant, dtype, {}, {}, {.bits = to_bits(value, dtype), .varying = varying}}, {});
}

NodeRef iota(const Dim& count) { return make(Op::Iota, DType::Int64, {count}, {}); }

NodeRef size(const Dim& dim) {
  return dim.is_constant() ? constant(dim.value(), DType::Int64)
                           : make(Op::Size, DType::Int64, {}, {}, {.offsets = {dim}});
}

NodeRef require_not_negative(const NodeRef& x, const Dim& dim, const std::string& complaint) {
  if (provably_at_most(dim, -1)) {
    fail("{}, for shape {}", complaint, x->shape);
  }
  return provably_at_most(0, dim)
             ? x
             : make(
                   Op::Reshape, x->dtype, x->shape, {x},
                   {.offsets = {dim}, .complaint = std::make_shared<const std::string>(complaint)});
}

NodeRef elementwise(Op op, std::vector<NodeRef> operands) {
  const OpInfo& row = info(op);
  expect(is_elementwise(op) && std::ssize(operands) == row.arity, "an op takes its arity");
  const size_t first_value = op == Op::Select ? 1 : 0;
  if (op == Op::Select && operands[0]->dtype != DType::Bool) {
    fail("where: the condition is bool, not {}", operands[0]->dtype);
  }
  const DType dtype = operands[first_value]->dtype;
  if (!accepts(op, dtype)) {
    fail("{}: is not defined for {}: convert the operands with to(dtype)", row.name, dtype);
  }
  require_same_dtype(row.name, operands[first_value], operands.back());
  Shape shape = operands[0]->shape;
  for (const NodeRef& operand : std::span(operands).subspan(1)) {
    if (!broadcasts_to(operand->shape, shape) || !is_constant(shape) ||
        !is_constant(operand->shape)) {
      shape = broadcast_shapes(row.name, shape, operand->shape);
    }
  }
  return make(op, row.gives_bool ? DType::Bool : dtype, std::move(shape), std::move(operands));
}

NodeRef cast(const NodeRef& x, DType dtype) {
  return x->dtype == dtype ? x : make(Op::Cast, dtype, x->shape, {x});
}

NodeRef bitcast(const NodeRef& x, DType dtype) {
  if (x->dtype == dtype) {
    return x;
  }
  if (size_of(dtype) != size_of(x->dtype) || dtype == DType::Bool || x->dtype == DType::Bool) {
    fail("bitcast: cannot read {} as {}: both must be numbers of one size", x->dtype, dtype);
  }
  return make(Op::Bitcast, dtype, x->shape, {x});
}

NodeRef reshape(const NodeRef& x, Shape shape) {
  check_shape("reshape", shape, x->dtype);
  if (!may_equal(shape.numel(), x->shape.numel())) {
    fail("reshape: cannot turn {} into {}: they have {} and {} elements", x->shape, shape,
         x->shape.numel(), shape.numel());
  }
  return shape == x->shape ? x : make(Op::Reshape, x->dtype, std::move(shape), {x});
}

NodeRef expand(const NodeRef& x, Shape shape) {
  if (!broadcasts_to(x->shape, shape)) {
    fail("expand: cannot broadcast {} to {}: only an axis of size 1 stretches", x->shape, shape);
  }
  return shape == x->shape ? x : make(Op::Expand, x->dtype, std::move(shape), {x});
}

NodeRef permute(const NodeRef& x, const std::vector<int>& axes) {
  if (axes.size() != x->shape.size()) {
    fail("permute: shape {} needs {} axes, not [{}]", x->shape, x->shape.size(),
         fmt::join(axes, ", "));
  }
  std::vector<int> order = normalize_axes("permute", axes, x->shape);
  if (std::ranges::is_sorted(order)) {
    return x;
  }
  Shape shape;
  for (const int axis : order) {
    shape.push_back(x->shape[axis]);
  }
  return make(Op::Permute, x->dtype, std::move(shape), {x}, {.axes = std::move(order)});
}

NodeRef slice(const NodeRef& x, int axis, const NodeRef& start, const Dim& count, int64_t step) {
  axis = normalize_axis("slice", axis, x->shape);
  step = check_positions("slice", x->shape[axis], start, count, step);
  if (count == x->shape[axis] && step == 1 && known_value(*start) == Dim(0)) {
    return x;
  }
  Shape shape = x->shape;
  shape[axis] = count;
  return make(Op::Slice, x->dtype, std::move(shape), {x, start}, {.axes = {axis}, .steps = {step}});
}

NodeRef window(const NodeRef& x, int axis, const Dim& size, int64_t stride, int64_t dilation) {
  axis = normalize_axis("window", axis, x->shape);
  if (provably_at_most(size, 0) || stride < 1 || dilation < 1) {
    fail("window: the size {}, stride {} and dilation {} must be positive", size, stride, dilation);
  }
  const Dim span = (size - 1) * dilation + 1;
  if (provably_at_most(x->shape[axis] + 1, span)) {
    fail("window: a window that spans {} does not fit axis {} of {}", span, axis, x->shape);
  }
  Shape shape = x->shape;
  shape[axis] = (x->shape[axis] - span) / stride + 1;
  shape.push_back(size);
  std::vector<int64_t> steps{shape[axis] == 1 ? 1 : stride, size == 1 ? 1 : dilation};
  return make(Op::Window, x->dtype, std::move(shape), {x},
              {.axes = {axis}, .steps = std::move(steps)});
}

NodeRef pad(const NodeRef& x, const std::vector<Padding>& padding, const NodeRef& fill) {
  expect(padding.size() == x->shape.size() && fill->shape.empty(), "one Padding an axis");
  require_same_dtype("pad", x, fill);
  Shape shape;
  Attributes attributes;
  bool changes = false;
  for (const auto& [before, after, interior] : padding) {
    if (interior < 0) {
      fail("pad: interior padding cannot be negative, and is {}", interior);
    }
    const Dim& extent = x->shape[shape.size()];
    const Dim gaps = interior == 0 ? Dim(0) : max(extent - 1, 0) * interior;
    shape.push_back(before + extent + gaps + after);
    attributes.offsets.push_back(before);
    attributes.steps.push_back(gaps == 0 ? 1 : interior + 1);
    changes |= before != 0 || after != 0 || gaps != 0;
  }
  return changes ? make(Op::Pad, x->dtype, std::move(shape), {x, fill}, std::move(attributes)) : x;
}

NodeRef concat(std::vector<NodeRef> parts, int axis) {
  if (parts.empty()) {
    fail("concat: needs at least one tensor");
  }
  const NodeRef first = parts[0];
  axis = normalize_axis("concat", axis, first->shape);
  Shape shape = first->shape;
  shape[axis] = 0;
  for (const NodeRef& part : parts) {
    require_same_dtype("concat", first, part);
    if (part->shape.size() != shape.size() ||
        !may_equal(without_axes(part->shape, {&axis, 1}), without_axes(shape, {&axis, 1}))) {
      fail("concat: cannot join {} and {} along axis {}: their other sizes differ", first->shape,
           part->shape, axis);
    }
    shape[axis] += part->shape[axis];
  }
  std::erase_if(parts, [&](const NodeRef& part) { return part->shape[axis] == 0; });
  if (parts.size() <= 1) {
    return parts.empty() ? first : parts[0];
  }
  return make(Op::Concat, first->dtype, std::move(shape), std::move(parts), {.axes = {axis}});
}

NodeRef reduce(Op combiner, const NodeRef& x, const std::vector<int>& axes) {
  require_combiner(combiner);
  std::vector<int> sorted = normalize_axes("reduce", axes, x->shape);
  if (sorted.empty()) {
    return x;
  }
  std::ranges::sort(sorted);
  const DType wide = compute_type(x->dtype);
  return cast(make(Op::Reduce, wide, without_axes(x->shape, sorted), {cast(x, wide)},
                   {.axes = sorted, .combiner = combiner}),
              x->dtype);
}

NodeRef arg_reduce(Op combiner, const NodeRef& x, int axis) {
  expect(combiner == Op::Maximum || combiner == Op::Minimum, "only extrema have positions");
  const std::string_view name = combiner == Op::Maximum ? "argmax" : "argmin";
  axis = normalize_axis(name, axis, x->shape);
  if (x->shape[axis] == 0) {
    fail("{}: axis {} of {} is empty, so it has no extreme", name, axis, x->shape);
  }
  return make(Op::ArgReduce, DType::Int64, without_axes(x->shape, {&axis, 1}),
              {cast(x, compute_type(x->dtype))}, {.axes = {axis}, .combiner = combiner});
}

NodeRef contract(const NodeRef& lhs, const NodeRef& rhs, const ContractAxes& axes) {
  expect(axes.lhs_batch.size() == axes.rhs_batch.size() &&
             axes.lhs_reduced.size() == axes.rhs_reduced.size(),
         "contracted axes come in pairs");
  require_same_dtype("contract", lhs, rhs);
  const NodeRef a = arrange_for_contract(lhs, axes.lhs_batch, axes.lhs_reduced, true);
  const NodeRef b = arrange_for_contract(rhs, axes.rhs_batch, axes.rhs_reduced, false);
  const auto batch = static_cast<int>(axes.lhs_batch.size());
  const auto reduced = static_cast<int>(axes.lhs_reduced.size());
  if (!may_equal(std::span(a->shape).first(batch), std::span(b->shape).first(batch)) ||
      !may_equal(std::span(a->shape).last(reduced), std::span(b->shape).subspan(batch, reduced))) {
    fail("contract: the paired axes of {} and {} differ in size", lhs->shape, rhs->shape);
  }
  Shape shape(a->shape.begin(), a->shape.end() - reduced);
  shape.insert(shape.end(), b->shape.begin() + batch + reduced, b->shape.end());
  return cast(make(Op::Contract, a->dtype, std::move(shape), {a, b}, {.axes = {batch, reduced}}),
              lhs->dtype);
}

NodeRef scan(Op combiner, const NodeRef& x, int axis) {
  require_combiner(combiner);
  axis = normalize_axis("scan", axis, x->shape);
  return make(Op::Scan, x->dtype, x->shape, {x}, {.axes = {axis}, .combiner = combiner});
}

NodeRef sort(const NodeRef& x, int axis, bool descending, const Dim& count) {
  axis = normalize_axis("sort", axis, x->shape);
  if (provably_at_most(count, -1) || provably_at_most(x->shape[axis] + 1, count)) {
    fail("sort: cannot take {} elements from axis {} of {}", count, axis, x->shape);
  }
  Shape shape = x->shape;
  shape[axis] = count;
  return make(Op::Sort, DType::Int64, std::move(shape), {cast(x, compute_type(x->dtype))},
              {.axes = {axis}, .descending = descending});
}

NodeRef gather(const NodeRef& source, std::vector<NodeRef> indices, bool wrap_negative) {
  Shape shape = indexed_shape("gather", {}, source, indices);
  indices.insert(indices.begin(), source);
  return make(Op::Gather, source->dtype, std::move(shape), std::move(indices),
              {.wrap_negative = wrap_negative});
}

NodeRef require(const NodeRef& condition, const std::string& complaint) {
  return make(Op::Gather, DType::Bool, condition->shape,
              {expand(constant(true, DType::Bool), {1}),
               cast(elementwise(Op::Not, {condition}), DType::Int32)},
              {.complaint = std::make_shared<const std::string>(complaint)});
}

NodeRef scatter(std::optional<Op> combiner, const NodeRef& base, const NodeRef& values,
                std::vector<NodeRef> indices, bool wrap_negative) {
  require_combiner(combiner.value_or(Op::Add));
  require_same_dtype("scatter", base, values);
  const Shape positions = indexed_shape("scatter", values->shape, base, indices);
  if (positions.numel() == 0) {
    return base;
  }
  const bool rounds = combiner == Op::Add || combiner == Op::Mul;
  const DType wide = rounds ? compute_type(base->dtype) : base->dtype;
  indices.insert(indices.begin(), {cast(base, wide), expand(cast(values, wide), positions)});
  return cast(make(Op::Scatter, wide, base->shape, std::move(indices),
                   {.combiner = combiner.value_or(Op::Store), .wrap_negative = wrap_negative}),
              base->dtype);
}

NodeRef update(const NodeRef& base, const NodeRef& value,
               const std::vector<Placement>& placements) {
  require_same_dtype("update", base, value);
  Attributes attributes{.combiner = Op::Store};
  for (const Placement& placement : placements) {
    attributes.axes.push_back(placement.axis);
  }
  attributes.axes = normalize_axes("update", attributes.axes, base->shape);
  if (value->shape.size() != base->shape.size() ||
      !may_equal(without_axes(value->shape, attributes.axes),
                 without_axes(base->shape, attributes.axes))) {
    fail("update: a value of shape {} does not fit a region of {}", value->shape, base->shape);
  }
  std::vector<NodeRef> operands{base, value};
  for (const Placement& placement : placements) {
    const int axis = attributes.axes[attributes.steps.size()];
    attributes.steps.push_back(check_positions("update", base->shape[axis], placement.start,
                                               value->shape[axis], placement.step));
    operands.push_back(placement.start);
  }
  if (value->shape.numel() == 0) {
    return base;
  }
  return make(Op::Update, base->dtype, base->shape, std::move(operands), std::move(attributes));
}

NodeRef contiguous(const NodeRef& x) { return make(Op::Contiguous, x->dtype, x->shape, {x}); }

NodeRef copy(const NodeRef& x, Device device, bool created) {
  return x->device == device ? x : make_copy(off_other_mesh(x, device), device, created);
}

NodeRef distribute(const NodeRef& x, Device device, Attributes split, const NodeRef& like) {
  if (!is_mesh(device)) {
    return copy(x, device);
  }
  if (like && like->buffer() == nullptr) {
    const NodeRef model = Node::make({Op::Detach, like->dtype, device, like->shape}, {like});
    return Node::make({Op::Copy, x->dtype, device, x->shape, {.generated = true}},
                      {copy(x, device), model});
  }
  split = like ? asking_for(shards_of(*like).sharding, like->shape) : std::move(split);
  const bool is_there =
      x->device == device && x->buffer() != nullptr &&
      shards_of(*x).sharding == sharding_asked_by({Op::Copy, x->dtype, device, x->shape, split});
  return is_there ? x : make_copy(off_other_mesh(x, device), device, false, std::move(split));
}

NodeRef detach(const NodeRef& x) { return make(Op::Detach, x->dtype, x->shape, {x}); }

NodeRef store(const NodeRef& destination, const NodeRef& value) {
  if (destination->op != Op::Buffer || !destination->is_traced()) {
    fail("store: only a placeholder's memory can be overwritten");
  }
  require_same_dtype("store", destination, value);
  return make(Op::Store, value->dtype, destination->shape,
              {destination, expand(value, destination->shape)});
}

}  // namespace frit::graph
