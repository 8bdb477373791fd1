#pragma once

#include "runtime/compile/program.h"
#include "schedule/ir/matrix_product.h"

namespace frit::runtime::cuda {

/// Generated kernels for a product of known sizes that the library refuses. The inputs are left,
/// right and perhaps bias, and the output is the result.
Program generate_product(const schedule::MatrixProduct& product, Device device);

}  // namespace frit::runtime::cuda
