#include "graph/ir/alias.h"

#include <algorithm>
#include "graph/ir/build.h"
#include "graph/ir/shape.h"
#include "graph/sharding/cuts.h"

namespace frit::graph {
namespace {

/// Each run of old axes that is contiguous within itself may be cut into new axes in any way.
std::optional<Strides> reshaped_strides(const Shape& from, const Strides& strides,
                                        const Shape& to) {
  Strides result = row_major_strides(to);
  if (is_row_major(from, strides)) {
    return result;
  }
  int old_axis = from.rank() - 1;
  int64_t available = 1;  // elements of the current run that no new axis has taken yet
  int64_t stride = 1;
  for (int axis = to.rank() - 1; axis >= 0; --axis) {
    const int64_t extent = to[axis].value();
    for (; available % extent != 0; --old_axis) {
      if (available == 1) {
        stride = strides[old_axis];
      } else if (from[old_axis] != 1 && strides[old_axis] != stride * available) {
        return std::nullopt;
      }
      available *= from[old_axis].value();
    }
    result[axis] = stride;
    stride *= extent;
    available /= extent;
  }
  return result;
}

std::optional<Strides> view_strides(const Primitive& view, const Shape& from, Strides strides) {
  const Attributes& attributes = view.attributes;
  switch (view.op) {
    case Op::Reshape:
      return reshaped_strides(from, strides, view.shape);
    case Op::Expand:
      for (int axis = 0; axis < from.rank(); ++axis) {
        strides[axis] = from[axis] == 1 ? 0 : strides[axis];
      }
      strides.insert(strides.begin(), view.shape.size() - from.size(), 0);
      return strides;
    case Op::Permute: {
      Strides permuted;
      for (const int axis : attributes.axes) {
        permuted.push_back(strides[axis]);
      }
      return permuted;
    }
    case Op::Window:
      strides.push_back(strides[attributes.axes[0]] * attributes.steps[1]);
      [[fallthrough]];
    case Op::Slice:
      strides[attributes.axes[0]] *= attributes.steps[0];
      return strides;
    case Op::Contiguous:
      return is_row_major(from, strides) ? std::optional(row_major_strides(from)) : std::nullopt;
    case Op::Bitcast:
    case Op::Detach:
      return strides;
    default:
      return std::nullopt;
  }
}

/// The strides of a shard may allow a view on one rank and not on another, and all must decide
/// alike.
bool is_alike_on_all_ranks(const Primitive& view, const Node& x) {
  const auto without_ones = [](Shape shape) {
    std::erase(shape, 1);
    return shape;
  };
  return !spans_processes(x.device) || shards_of(x).is_packed ||
         (view.op == Op::Reshape ? without_ones(view.shape) == without_ones(x.shape)
                                 : view.op != Op::Contiguous);
}

std::optional<Buffer> alias_of_shards(const Primitive& view, const std::vector<NodeRef>& operands) {
  const Shards& source = shards_of(*operands[0]);
  const Sharding& had = source.sharding;
  Shards alias{.is_packed = source.is_packed &&
                            (view.op == Op::Reshape || view.shape == operands[0]->shape) &&
                            view.op != Op::Permute && view.op != Op::Slice};
  if (had.is_split()) {
    Graph graph;
    std::ranges::for_each(operands, [&](const NodeRef& x) { graph.instructions.push_back({*x}); });
    const std::vector<Cut> cuts = cuts_with(graph, {view, first_axes(graph.size())}, 0, had);
    if (cuts.empty()) {
      return std::nullopt;
    }
    alias.sharding = cuts[0].result;
  }
  for (int member = members_of(view.device).first; const NodeRef& part : source.parts) {
    const Primitive own{view.op, view.dtype, part->device,
                        alias.sharding.shape_at(member, view.shape), view.attributes};
    std::vector<NodeRef> own_operands = operands;
    own_operands[0] = part;
    if (view.op == Op::Slice && had.is_split() && had.axis == view.attributes.axes[0]) {
      own_operands[1] = size(start_at(member, known_value(*operands[1]).value_or(0),
                                      view.attributes.steps[0], had, alias.sharding));
    }
    std::optional<Buffer> buffer = alias_of(own, own_operands);
    if (!buffer) {
      return std::nullopt;
    }
    alias.parts.push_back(Node::make(own.dtype, own.shape, std::move(*buffer), own.device));
    ++member;
  }
  return buffer_of(view.shape, std::move(alias));
}

}  // namespace

std::optional<Buffer> alias_of(const Primitive& view, const std::vector<NodeRef>& operands) {
  const Buffer* source = operands.empty() ? nullptr : operands[0]->buffer();
  if (source == nullptr || view.device != operands[0]->device || is_symbolic(view) ||
      (view.op == Op::Slice && operands[1]->op != Op::Constant)) {
    return std::nullopt;
  }
  std::optional<Strides> strides = view_strides(view, operands[0]->shape, source->strides);
  if (!strides) {
    return std::nullopt;
  }
  if (is_mesh(view.device)) {
    return is_alike_on_all_ranks(view, *operands[0]) ? alias_of_shards(view, operands)
                                                     : std::nullopt;
  }
  Buffer alias{source->storage, source->data,        std::move(*strides),
               source->owned,   source->is_borrowed, source->storage_bytes};
  if (view.op == Op::Slice && view.shape.numel() != 0) {
    const auto start = static_cast<int64_t>(operands[1]->attributes.bits);
    alias.data += start * source->strides[view.attributes.axes[0]] * size_of(view.dtype);
  }
  return alias;
}

}  // namespace frit::graph
