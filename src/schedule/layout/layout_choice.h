#pragma once

#include "schedule/ir/stage.h"
#include "schedule/target.h"

namespace frit::schedule {

/// Gives a layout to each value that has none. A value follows the largest thing that it is
/// computed from, so work on a transposed tensor stays contiguous until something asks for another
/// order. A contraction's columns are its vector axis and come last; its sides swap if the rows
/// suit it and its readers better. Axes are refined on the way.
void choose_layouts(Pipeline& pipeline, const Target& target);

}  // namespace frit::schedule
