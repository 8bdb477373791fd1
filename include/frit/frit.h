/// The whole public API.
#pragma once

#include "frit/compile.h"
#include "frit/ops/creation.h"
#include "frit/ops/elementwise.h"
#include "frit/ops/indexing.h"
#include "frit/ops/reduction.h"
#include "frit/ops/shape.h"
#include "frit/ops/sort.h"
#include "frit/program.h"
#include "frit/runtime.h"
#include "frit/tensor.h"
