/// The range and the alignment of a kernel's integers. Each follows from those of the operands
/// alone, so it holds in inactive lanes too, and wherever the value is moved to.
///
///   block in [0, 99], thread in [0, 127]   ->   (block*128 + thread)*4 in [0, 51196], 2 zeros
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "codegen/ir/ir.h"
#include "graph/symbolic/interval.h"

namespace frit::codegen {

struct IntegerRange : graph::Interval<int64_t> {
  /// So many of the lowest bits are zero. No other divisor would survive wrapping.
  int zeros = 0;
};

/// A binary instruction on two integers or masks, wrapped to 64 bits.
std::optional<int64_t> fold(Code code, int64_t a, int64_t b);

/// `known` has the earlier instructions. A loop's counter includes the value at which it stops.
IntegerRange range_of(const Instruction& instruction, std::span<const IntegerRange> known);

/// `known` has the instruction too.
Guarantees guarantees_of(const Kernel& kernel, int id, std::span<const IntegerRange> known);

}  // namespace frit::codegen
