#pragma once

#include "schedule/schedule.h"

namespace frit::schedule::cpu {

/// Neighbouring Maps of a cluster that have one shape run in one loop. Their memory is then walked
/// side by side, and what they pass to each other stays in registers.
///
///   for i: m[i] = f(m[i], g[i])            for i: { a = f(m[i], g[i]);  b = h(p[i], a);
///   for i: p[i] = h(p[i], m[i])     ->              m[i] = a;  p[i] = b }
void group_maps(Schedule& schedule);

}  // namespace frit::schedule::cpu
