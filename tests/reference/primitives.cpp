#include "reference/primitives.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <span>
#include <stdexcept>

#include "frit/device.h"
#include "frit/error.h"
#include "graph/ir/shape.h"
#include "reference/accumulate.h"
#include "reference/elementwise.h"
#include "reference/order.h"
#include "support/offsets.h"

namespace frit::test {
namespace {

using graph::Node;
using graph::Op;
using graph::row_major_strides;
using Offsets = std::vector<int64_t>;

struct Operand {
  const Estimates& values;
  const Shape& shape;
  DType dtype;
};
using Operands = std::span<const Operand>;

Estimates take(const Estimates& values, const Offsets& offsets) {
  Estimates taken;
  taken.reserve(offsets.size());
  for (const int64_t offset : offsets) {
    taken.push_back(values[offset]);
  }
  return taken;
}

void put(const Estimates& values, const Offsets& offsets, Estimates& destination) {
  for (size_t i = 0; i < offsets.size(); ++i) {
    destination[offsets[i]] = values[i];
  }
}

Offsets broadcast_offsets(const Shape& from, const Shape& to) {
  Strides strides = row_major_strides(from);
  for (int axis = 0; axis < from.rank(); ++axis) {
    strides[axis] *= from[axis] == 1 ? 0 : 1;
  }
  strides.insert(strides.begin(), to.size() - from.size(), 0);
  return offsets_of(to, strides);
}

Offsets permuted_offsets(const Shape& shape, const std::vector<int>& axes) {
  const Strides strides = row_major_strides(shape);
  Shape new_shape;
  Strides new_strides;
  for (const int axis : axes) {
    new_shape.push_back(shape[axis]);
    new_strides.push_back(strides[axis]);
  }
  return offsets_of(new_shape, new_strides);
}

/// The elements of a shape as rows, each of which runs over `axes`.
Offsets row_offsets(const Shape& shape, const std::vector<int>& axes) {
  std::vector<int> order = graph::first_axes(shape.rank());
  std::ranges::stable_partition(order, [&](int axis) { return !std::ranges::count(axes, axis); });
  return permuted_offsets(shape, order);
}

int64_t checked_index(int64_t index, int64_t extent) {
  if (index < 0 || index >= extent) {
    throw IndexError("the reference evaluator met an index that is out of range");
  }
  return index;
}

/// The region of `whole` that a slice reads or an update writes. Empty if a start is unknown.
std::optional<Offsets> region_offsets(const Node& node, const Shape& whole, const Shape& region,
                                      Operands starts) {
  Strides strides = row_major_strides(whole);
  int64_t first = 0;
  for (size_t i = 0; i < starts.size() && region.numel() != 0; ++i) {
    const int axis = node.attributes.axes[i];
    const Estimate& start = starts[i].values[0];
    if (!start.known) {
      return std::nullopt;
    }
    first += checked_index(start.integer, whole[axis]) * strides[axis];
    checked_index(start.integer + (region[axis] - 1) * node.attributes.steps[i], whole[axis]);
    strides[axis] *= node.attributes.steps[i];
  }
  return offsets_of(region, strides, first);
}

/// Where a gather reads or a scatter writes for each position, or -1 if that is unknown.
Offsets indexed_offsets(const Node& node, const Shape& indexed, const Shape& positions,
                        Operands indices) {
  Offsets offsets(positions.numel(), 0);
  for (int axis = 0; axis < indexed.rank(); ++axis) {
    const int64_t extent = indexed[axis];
    const Offsets sources = broadcast_offsets(indices[axis].shape, positions);
    for (size_t i = 0; i < offsets.size(); ++i) {
      const Estimate& index = indices[axis].values[sources[i]];
      const int64_t wrap = node.attributes.wrap_negative && index.integer < 0 ? extent : 0;
      offsets[i] = index.known && offsets[i] >= 0
                       ? offsets[i] * extent + checked_index(index.integer + wrap, extent)
                       : -1;
    }
  }
  return offsets;
}

Estimates all_unknown(const Node& node) { return Estimates(node.shape.numel(), unknown()); }

Estimates elementwise(const Node& node, Operands x) {
  std::vector<Offsets> offsets;
  for (const Operand& operand : x) {
    offsets.push_back(broadcast_offsets(operand.shape, node.shape));
  }
  const bool is_self_comparison = graph::info(node.op).gives_bool && &x[0].values == &x[1].values;
  Estimates result(node.shape.numel());
  for (size_t i = 0; i < result.size(); ++i) {
    const Estimate& first = x[0].values[offsets[0][i]];
    const Estimate& last = x.back().values[offsets.back()[i]];
    if (node.op == Op::Select) {
      result[i] = estimate_select(node.dtype, first, x[1].values[offsets[1][i]], last);
    } else if (node.op == Op::Cast) {
      result[i] = estimate_cast(x[0].dtype, node.dtype, first);
    } else if (node.op == Op::Bitcast) {
      result[i] = estimate_bitcast(x[0].dtype, node.dtype, first);
    } else if (is_self_comparison) {
      result[i] = estimate_self_comparison(node.op, x[0].dtype, first);
    } else {
      result[i] = estimate_op(node.op, x[0].dtype, first, last);
    }
  }
  return result;
}

Estimates iota(const Node& node) {
  Estimates result(node.shape.numel());
  for (int64_t i = 0; i < std::ssize(result); ++i) {
    result[i].integer = i;
  }
  return result;
}

Estimates slice(const Node& node, Operands x) {
  const std::optional<Offsets> region = region_offsets(node, x[0].shape, node.shape, x.subspan(1));
  return region ? take(x[0].values, *region) : all_unknown(node);
}

Estimates update(const Node& node, Operands x) {
  const std::optional<Offsets> region = region_offsets(node, node.shape, x[1].shape, x.subspan(2));
  if (!region) {
    return all_unknown(node);
  }
  Estimates result = x[0].values;
  put(x[1].values, *region, result);
  return result;
}

Estimates window(const Node& node, const Operand& x) {
  const int axis = node.attributes.axes[0];
  Strides strides = row_major_strides(x.shape);
  strides.push_back(strides[axis] * node.attributes.steps[1]);
  strides[axis] *= node.attributes.steps[0];
  return take(x.values, offsets_of(node.shape, strides));
}

Estimates pad(const Node& node, Operands x) {
  Estimates result(node.shape.numel(), x[1].values[0]);
  const Strides strides = row_major_strides(node.shape);
  for (int64_t i = 0; i < std::ssize(x[0].values); ++i) {
    int64_t rest = i;
    int64_t offset = 0;
    bool is_kept = true;
    for (int axis = node.shape.rank() - 1; axis >= 0; --axis) {
      const int64_t extent = x[0].shape[axis];
      const int64_t position =
          node.attributes.offsets[axis].value() + rest % extent * node.attributes.steps[axis];
      is_kept &= position >= 0 && position < node.shape[axis].value();
      offset += position * strides[axis];
      rest /= extent;
    }
    if (is_kept) {
      result[offset] = x[0].values[i];
    }
  }
  return result;
}

Estimates concat(const Node& node, Operands parts) {
  const int axis = node.attributes.axes[0];
  const Strides strides = row_major_strides(node.shape);
  Estimates result(node.shape.numel());
  int64_t first = 0;
  for (const Operand& part : parts) {
    put(part.values, offsets_of(part.shape, strides, first), result);
    first += part.shape[axis].value() * strides[axis];
  }
  return result;
}

/// Reduce, ArgReduce, Scan and Sort, each of which turns a row into `per_row` results.
Estimates along_rows(const Node& node, const Operand& x) {
  const graph::Attributes& attributes = node.attributes;
  if (node.shape.numel() == 0) {
    return {};
  }
  const bool keeps_axis = node.op == Op::Scan || node.op == Op::Sort;
  const int64_t per_row = keeps_axis ? node.shape[attributes.axes[0]].value() : 1;
  const int64_t rows = node.shape.numel() / per_row;
  const int64_t length = std::ssize(x.values) / rows;
  const Estimates arranged = take(x.values, row_offsets(x.shape, attributes.axes));
  Estimates results;
  for (int64_t i = 0; i < rows; ++i) {
    const std::span<const Estimate> row = std::span(arranged).subspan(i * length, length);
    if (node.op == Op::ArgReduce) {
      results.push_back(position_of_extreme(row, x.dtype, attributes.combiner));
    } else if (node.op == Op::Sort) {
      const Estimates positions = sorted_positions(row, x.dtype, attributes.descending);
      results.insert(results.end(), positions.begin(), positions.begin() + per_row);
    } else {
      Accumulator accumulator(attributes.combiner, x.dtype,
                              precision_of(keeps_axis ? DType::Float64 : x.dtype));
      for (const Estimate& element : row) {
        accumulator.take(element);
        if (keeps_axis) {
          results.push_back(accumulator.result());
        }
      }
      if (!keeps_axis) {
        results.push_back(accumulator.result());
      }
    }
  }
  Estimates result(results.size());
  put(results, row_offsets(node.shape, keeps_axis ? attributes.axes : std::vector<int>{}), result);
  return result;
}

Estimate integer_dot(const Estimate* left, const Estimate* right, int64_t count, DType dtype) {
  uint64_t sum = 0;
  bool known = true;
  for (int64_t i = 0; i < count; ++i) {
    known &= left[i].known && right[i].known;
    sum += static_cast<uint64_t>(left[i].integer) * static_cast<uint64_t>(right[i].integer);
  }
  return known ? whole_number(static_cast<int64_t>(sum), dtype) : unknown();
}

std::vector<Term> terms_of(const Estimates& values, DType dtype) {
  std::vector<Term> terms(is_floating(dtype) ? values.size() : 0);
  std::ranges::transform(std::span(values).first(terms.size()), terms.begin(), term_of);
  return terms;
}

Estimates contract(const Node& node, Operands x) {
  const auto product = [](auto first, auto last) { return Shape(first, last).numel().value(); };
  const auto batch_end = x[1].shape.begin() + node.attributes.axes[0];
  const auto reduced_end = batch_end + node.attributes.axes[1];
  const int64_t batch = product(x[1].shape.begin(), batch_end);
  const int64_t depth = product(batch_end, reduced_end);
  const int64_t columns = product(reduced_end, x[1].shape.end());
  const Estimates& left = x[0].values;
  const Estimates right = take(x[1].values, permuted_offsets({batch, depth, columns}, {0, 2, 1}));
  const std::vector<Term> left_terms = terms_of(left, node.dtype);
  const std::vector<Term> right_terms = terms_of(right, node.dtype);

  Estimates result(node.shape.numel());
  for (int64_t i = 0; i < std::ssize(result); ++i) {
    const int64_t row = i / columns * depth;
    const int64_t column = (i / (std::ssize(result) / batch) * columns + i % columns) * depth;
    if (is_floating(node.dtype)) {
      Sum sum;
      sum.add_products(std::span(left_terms).subspan(row, depth),
                       std::span(right_terms).subspan(column, depth));
      result[i] = sum.result(precision_of(node.dtype), node.dtype);
    } else {
      result[i] = integer_dot(left.data() + row, right.data() + column, depth, node.dtype);
    }
  }
  return result;
}

Estimates gather(const Node& node, Operands x) {
  Estimates result;
  for (const int64_t offset : indexed_offsets(node, x[0].shape, node.shape, x.subspan(1))) {
    result.push_back(offset < 0 ? unknown() : x[0].values[offset]);
  }
  return result;
}

Estimates scatter(const Node& node, Operands x) {
  const Op combiner = node.attributes.combiner;
  const Offsets offsets = indexed_offsets(node, node.shape, x[1].shape, x.subspan(2));
  if (std::ranges::count(offsets, -1) != 0) {
    return all_unknown(node);
  }
  Estimates result = x[0].values;
  if ((default_device() != Device::cpu() || node.device != Device::cpu()) &&
      is_floating(node.dtype) && (combiner == Op::Add || combiner == Op::Mul)) {
    std::map<int64_t, Estimates> meeting;
    for (size_t i = 0; i < offsets.size(); ++i) {
      meeting.try_emplace(offsets[i], 1, result[offsets[i]])
          .first->second.push_back(x[1].values[i]);
    }
    for (const auto& [offset, terms] : meeting) {
      result[offset] = combined_atomically(combiner, node.dtype, terms);
    }
    return result;
  }
  const DType carried = graph::is_half(node.dtype) ? DType::Float32 : node.dtype;
  for (size_t i = 0; i < offsets.size(); ++i) {
    Estimate& target = result[offsets[i]];
    const Estimate& value = x[1].values[i];
    target = combiner == Op::Store ? value : estimate_op(combiner, carried, target, value);
  }
  for (size_t i = 0; carried != node.dtype && i < result.size(); ++i) {
    result[i] = estimate_cast(carried, node.dtype, result[i]);
  }
  return result;
}

Estimates primitive(const Node& node, Operands x) {
  switch (node.op) {
    case Op::Buffer:
      throw std::logic_error("the reference evaluator met a placeholder with no value");
    case Op::Constant:
      return {load_element(&node.attributes.bits, node.dtype)};
    case Op::Iota:
      return iota(node);
    case Op::Reshape:
    case Op::Detach:
    case Op::Contiguous:
    case Op::Copy:
      return x[0].values;
    case Op::Store:
      return x.back().values;
    case Op::Expand:
      return take(x[0].values, broadcast_offsets(x[0].shape, node.shape));
    case Op::Permute:
      return take(x[0].values, permuted_offsets(x[0].shape, node.attributes.axes));
    case Op::Slice:
      return slice(node, x);
    case Op::Window:
      return window(node, x[0]);
    case Op::Pad:
      return pad(node, x);
    case Op::Concat:
      return concat(node, x);
    case Op::Reduce:
    case Op::ArgReduce:
    case Op::Scan:
    case Op::Sort:
      return along_rows(node, x[0]);
    case Op::Contract:
      return contract(node, x);
    case Op::Gather:
      return gather(node, x);
    case Op::Scatter:
      return scatter(node, x);
    case Op::Update:
      return update(node, x);
    default:
      return elementwise(node, x);
  }
}

}  // namespace

Estimates estimate_node(const Node& node, const std::vector<const Estimates*>& operands) {
  std::vector<Operand> described;
  for (const graph::NodeRef& operand : node.operands()) {
    described.push_back({*operands[described.size()], operand->shape, operand->dtype});
  }
  return primitive(node, described);
}

}  // namespace frit::test
