/// Shape arithmetic that the builders and the API share. `op` names the caller in errors.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "frit/dim.h"
#include "frit/dtype.h"

namespace frit::graph {

/// Far above what models use, and low enough that a stage's axes fit in one word's bits.
inline constexpr int kMaxRank = 24;
/// 128 PiB. It leaves index arithmetic room to add and scale offsets without overflow.
inline constexpr int64_t kMaxBytes = int64_t{1} << 57;

inline bool is_constant(std::span<const Dim> dims) {
  return std::ranges::all_of(dims, &Dim::is_constant);
}

/// Throws unless a tensor can have this shape.
void check_shape(std::string_view op, const Shape& shape, DType dtype);

/// The axis in [0, rank), where a negative one counts from the last.
int normalize_axis(std::string_view op, int axis, const Shape& shape);
/// The same for each axis, in the order given. An axis named twice throws.
std::vector<int> normalize_axes(std::string_view op, std::span<const int> axes, const Shape& shape);

/// NumPy's rule: axes are matched from the last, and an extent of 1 stretches. A symbol never
/// does: two extents that may be equal are taken to be, which each run checks.
Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b);
bool broadcasts_to(const Shape& from, const Shape& to);

/// 0, 1, ..., count - 1.
std::vector<int> first_axes(int count);

Shape without_axes(const Shape& shape, std::span<const int> axes);
/// Whether the two have one rank, and no extent is proved to differ.
bool may_equal(std::span<const Dim> a, std::span<const Dim> b);

Strides row_major_strides(const Shape& shape);
SymbolicStrides symbolic_row_major_strides(const Shape& shape);
/// The strides of axes with one element do not matter.
bool is_row_major(const Shape& shape, const Strides& strides);
/// True if no two elements share an address. It may miss strides that interleave.
bool is_non_overlapping(const Shape& shape, const Strides& strides);

/// The offsets that a strided tensor reaches, in elements from its first: [begin, end).
struct Reach {
  int64_t begin = 0;
  int64_t end = 0;
};
Reach reach_of(const Shape& shape, const Strides& strides);

}  // namespace frit::graph
