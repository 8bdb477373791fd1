/// Rows that are too long for registers are read from memory once all the same.
#pragma once

#include "schedule/schedule.h"

namespace frit::schedule::gpu {

/// Whether all the members that touch a value read it, whole tile by whole tile, in the same way.
bool is_read_in_step(const Dataflow& flow, const Cluster& cluster, int value);

/// Gives each of a block's `staged` values a first member that copies its tile to shared memory.
///
///   m[i] = max over j of x[i, j]                t[i, j] = x[i, j]
///   s[i] = sum over j of f(x[i, j], m[i])  ->   m[i] = max over j of t[i, j];  s[i] = ... t[i, j]
void stage_rereads(Schedule& schedule);

}  // namespace frit::schedule::gpu
