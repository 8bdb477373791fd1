#pragma once

#include "schedule/schedule.h"

namespace frit::schedule {

/// Turns a decomposed graph into stages, choosing for each instruction between its first two homes.
/// It is inlined where recomputing it at every use costs less than storing it and loading it back.
///
///   e = exp(x - m);  s = sum(e, 1);  y = e / s     v0[i, j] = exp(x[i, j] - m[i])    used twice
///                                              ->  v1[i]    = sum over j of v0[i, j]
///                                                  v2[i, j] = v0[i, j] / v1[i]
///
/// The walk goes from consumers to producers, so all the places where an instruction is read, and
/// with which coordinates, are known when its turn comes. Without `fuse` only views are inlined.
void lower(Schedule& schedule);

}  // namespace frit::schedule
