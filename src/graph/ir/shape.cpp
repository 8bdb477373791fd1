#include "graph/ir/shape.h"

#include <algorithm>
#include <numeric>

#include "graph/ir/fail.h"
#include "graph/symbolic/symbolic.h"

namespace frit::graph {

void check_shape(std::string_view op, const Shape& shape, DType dtype) {
  if (shape.rank() > kMaxRank) {
    fail("{}: a tensor has at most {} axes, and this one would have {}", op, kMaxRank,
         shape.rank());
  }
  int64_t bytes = size_of(dtype);
  for (const Dim& dim : shape) {
    if (dim.is_constant() ? dim.value() < 0 : provably_at_most(dim, -1)) {
      fail("{}: the shape {} has a negative size", op, shape);
    }
    if (!dim.is_constant()) {
      continue;
    }
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(dim.value(), 1), &bytes) ||
        bytes > kMaxBytes) {
      fail("{}: the size of a {} tensor of shape {} overflows the limit of 2^57 bytes", op, dtype,
           shape);
    }
  }
}

int normalize_axis(std::string_view op, int axis, const Shape& shape) {
  const int rank = shape.rank();
  if (rank == 0) {
    fail("{}: axis {} is out of range: a tensor of shape [] has no axes", op, axis);
  }
  if (axis < -rank || axis >= rank) {
    fail("{}: axis {} is out of range for shape {}: use an axis from {} to {}", op, axis, shape,
         -rank, rank - 1);
  }
  return axis < 0 ? axis + rank : axis;
}

std::vector<int> normalize_axes(std::string_view op, std::span<const int> axes,
                                const Shape& shape) {
  std::vector<int> normalized;
  for (const int given : axes) {
    const int axis = normalize_axis(op, given, shape);
    if (std::ranges::count(normalized, axis) != 0) {
      fail("{}: axis {} is repeated in [{}]", op, axis, fmt::join(axes, ", "));
    }
    normalized.push_back(axis);
  }
  return normalized;
}

Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  auto dim = result.end() - shorter.rank();
  for (const Dim& other : shorter) {
    if (*dim != 1 && other != 1 && !may_equal(other, *dim)) {
      fail("{}: cannot broadcast {} with {}: the sizes {} and {} differ, and neither is 1", op, a,
           b, *dim, other);
    }
    if (*dim == 1 || (other != 1 && other.is_constant())) {
      *dim = other;
    }
    ++dim;
  }
  return result;
}

bool broadcasts_to(const Shape& from, const Shape& to) {
  return from.size() <= to.size() &&
         std::equal(from.rbegin(), from.rend(), to.rbegin(),
                    [](const Dim& a, const Dim& b) { return a == 1 || may_equal(a, b); });
}

std::vector<int> first_axes(int count) {
  std::vector<int> axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Shape without_axes(const Shape& shape, std::span<const int> axes) {
  Shape kept;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) {
      kept.push_back(shape[axis]);
    }
  }
  return kept;
}

bool may_equal(std::span<const Dim> a, std::span<const Dim> b) {
  return std::ranges::equal(a, b, [](const Dim& x, const Dim& y) { return may_equal(x, y); });
}

SymbolicStrides symbolic_row_major_strides(const Shape& shape) {
  SymbolicStrides strides = shape;
  Dim stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= shape[axis] == 0 ? Dim(1) : shape[axis];
  }
  return strides;
}

Strides row_major_strides(const Shape& shape) {
  Strides strides(shape.size());
  int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis].value(), 1);
  }
  return strides;
}

bool is_row_major(const Shape& shape, const Strides& strides) {
  int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] != 1 && strides[axis] != stride) {
      return shape.numel() == 0;
    }
    stride *= shape[axis].value();
  }
  return true;
}

bool is_non_overlapping(const Shape& shape, const Strides& strides) {
  std::vector<int> axes = first_axes(shape.rank());
  std::ranges::sort(axes, {}, [&](int axis) { return std::abs(strides[axis]); });
  Dim covered = 1;
  for (const int axis : axes) {
    if (shape[axis] > 1 && std::abs(strides[axis]) < covered) {
      return shape.numel() == 0;
    }
    covered += (shape[axis] - 1) * std::abs(strides[axis]);
  }
  return true;
}

Reach reach_of(const Shape& shape, const Strides& strides) {
  if (shape.numel() == 0) {
    return {};
  }
  Dim begin = 0;
  Dim end = 1;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    (strides[axis] < 0 ? begin : end) += (shape[axis] - 1) * strides[axis];
  }
  return {begin.value(), end.value()};
}

}  // namespace frit::graph
