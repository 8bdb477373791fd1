#pragma once
#include "schedule/schedule.h"

namespace frit::schedule {

/// Splits axes until both sides of a reshape see the same ones. That takes division and modulo out
/// of the loops, and lets tiles line up across the reshape. No element moves in memory.
///
///   v0[i] = ...,  i < 768                    v0[h, d] = ...,  h < 12, d < 64
///   v1[h, d] = f(v0[h*64 + d])         ->    v1[h, d] = f(v0[h, d])
///   v2[j] = g(v1[j / 64, j % 64])            v2[h, d] = g(v1[h, d])
void refine_axes(Schedule& schedule);
/// The same for the reduced axes of one stage, which concern no other.
void refine_reduced_axes(Pipeline& pipeline, int id);

}  // namespace frit::schedule
