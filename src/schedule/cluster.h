#pragma once

#include "schedule/stage.h"

namespace frit::schedule {

struct Cluster {};

}  // namespace frit::schedule
