/// An integer product whose operands are narrow takes the first micro-kernel of the target that
/// holds their values. Each operand is then read in words, which are single elements to all later
/// passes. One that has to move by an offset does so, and sums of the other make up for that.
/// Integers wrap, so all this is exact.
///
///   y[i, j] = sum over k < 64 of int32(a[i, k]) * int32(b[j, k]),  for int8 and vpdpbusd
///     ->   s[i]    = sum over k < 16 of dot(0x01010101, word a[i, 4*k])
///          t[i, j] = sum over k < 16 of dot(word b[j, 4*k] ^ 0x80808080, word a[i, 4*k])
///          y[i, j] = t[i, j] - 128 * s[i]
///
/// A float32 product of bfloat16 operands may be taken in words too.
#pragma once

#include "schedule/ir/pipeline.h"
#include "schedule/target.h"

namespace frit::schedule::cpu {

/// A product of up to so many terms may be one block of a longer sum (products.h).
inline constexpr int64_t kLongestBlock = 128;

/// Whether a stage may move into a later one, as nothing that it reads is ever overwritten.
bool can_wait(const Pipeline& pipeline, int id);

/// Leaves a product that no micro-kernel suits as it is.
void multiply_words(Pipeline& pipeline, int id, const Target& target);

}  // namespace frit::schedule::cpu
