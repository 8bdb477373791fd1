/// Follows the elements of small integer tensors through the ops that exporters compute shapes
/// with, so that they become Dims and need no kernel.
///
///   Concat(Gather(Shape(x), [0]), [-1])   ->   {batch, -1}
#pragma once

#include "api/onnx/call.h"

namespace frit::api::onnx {

/// The results of the call, with their elements where those follow from the inputs'.
Values with_known_elements(Call& call, Values results);

}  // namespace frit::api::onnx
