#include "graph/ir/alias.h"

#include "graph/ir/shape.h"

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
  Buffer alias{source->storage, source->data,        std::move(*strides),
               source->owned,   source->is_borrowed, source->storage_bytes};
  if (view.op == Op::Slice && view.shape.numel() != 0) {
    const auto start = static_cast<int64_t>(operands[1]->attributes.bits);
    alias.data += start * source->strides[view.attributes.axes[0]] * size_of(view.dtype);
  }
  return alias;
}

}  // namespace frit::graph
