#pragma once

#include "entry_points.h"
#include "machine.h"

namespace frit::simulator {

/// Runs the body of one of the driver's entry points, and returns its status.
Status call(const Work& body);

}  // namespace frit::simulator
