#pragma once

#include "schedule/schedule.h"

namespace frit::schedule {

/// A cluster whose temporaries take more memory than it frees waits until another needs it.
///
///   u = transform(w);  a = f(x);  b = g(a);  y = b * u
///     ->   a = f(x);  b = g(a);  u = transform(w);  y = b * u
void delay_growth(Schedule& schedule);

}  // namespace frit::schedule
