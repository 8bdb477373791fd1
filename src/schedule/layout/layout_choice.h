/// Gives a layout to each value that has none.
#pragma once

#include "schedule/schedule.h"

namespace frit::schedule {

/// Values that occupy one piece of memory share a layout: an output's, an input's, or row-major.
void lay_out_scatters(Schedule& schedule);

/// A value follows the largest thing that it is computed from, so work on a transposed tensor stays
/// contiguous until something asks for another order. A contraction's columns are its vector axis
/// and come last; its sides swap if the rows suit it and its readers better.
void choose_layouts(Schedule& schedule);

}  // namespace frit::schedule
