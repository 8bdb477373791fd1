/// Gives the right operand of a contraction stages that pack it. The vectors of some columns then
/// lie one after another along K.
///
///   y[i, j] = sum over k of x[i, k] * w[j, k]
///     ->   p[b, k, l] = w[b*16 + l, k];   y[i, j] = sum over k of x[i, k] * p[j / 16, k, j % 16]
///
/// What is packed are the steps of its expression that take the fewest bytes, and the rest is left
/// to the micro-kernel. An integer keeps only the bits that it can use, in planes of 1, 2, 4 or 8,
/// whatever format it came in. Neighbours along K share a byte of each plane:
///
///   w = float(code) * scale, where code < 16
///     ->   float(p[j / 16, k / 2, j % 16] >> k % 2 * 4 & 15) * s[j / 16, j % 16]
#pragma once

#include "schedule/ir/pipeline.h"
#include "schedule/target.h"

namespace frit::schedule::cpu {

/// Whether an operand of a product is a constant that is decoded from narrower integers.
bool is_narrow_constant(const Pipeline& pipeline, const LoopNest& product, int side);

/// The new stages run before `next`. Constant block scales are packed too.
void pack_operand(Pipeline& pipeline, int id, int next, const Target& target);

}  // namespace frit::schedule::cpu
