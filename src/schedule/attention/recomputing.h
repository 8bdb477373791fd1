#pragma once

#include "schedule/schedule.h"

namespace frit::schedule {

/// A shallow contraction can make a value far larger than its operands. Where some readers of such
/// a value must wait for others to finish, each round of them gets a copy of the stages that
/// compute it, so that it can stay in tiles. Each round is a group, though there be only one.
///
///   s = q * k;  m = max(s);  p = exp(s - m);  y = p * v      s = q * k;  m = ...;  y = p * v
///   g = f(y);   dv = transpose(p) * g                   ->   g = f(y)
///                                                            s = q * k;  p = exp(s - m);  dv = ...
void recompute_scores(Schedule& schedule);

/// For scores of so many bytes, with at least so many rows and columns, which are sums along `k`.
bool pays_to_recompute(double bytes, double shorter_side, double k);

}  // namespace frit::schedule
