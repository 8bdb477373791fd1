/// All that a test file needs. Tests live in `namespace frit::test`.
#pragma once

#include "support/inputs.h"
#include "support/matchers.h"
#include "support/settings.h"
