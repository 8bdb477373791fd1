#pragma once

#include <cstdint>

#include "frit/dim.h"
#include "frit/dtype.h"

namespace frit::schedule {

/// Where the elements of a batch of matrices lie. One of the first two strides is 1, and the other
/// is at least the length of that contiguous side.
struct MatrixStrides {
  Dim row = 0;
  Dim column = 0;
  Dim batch = 0;
};

enum class Activation : uint8_t { None, TanhGelu };

/// result[rows, columns] = activation(left[rows, k] * right[k, columns] + bias[columns]),
/// as a library computes it. Sums are float32, or float64 for float64.
struct MatrixProduct {
  DType operand_dtype = DType::Float32;
  /// The operands' dtype, or float32 where that has 16 bits.
  DType result_dtype = DType::Float32;
  bool uses_tf32 = false;

  Dim batch = 1;
  Dim rows = 0;
  Dim columns = 0;
  Dim k = 0;

  MatrixStrides left = {};
  MatrixStrides right = {};
  /// Its column stride is 1.
  MatrixStrides result = {};

  /// The bias is contiguous, has the dtype of the operands and of the result, and serves the whole
  /// batch.
  bool has_bias = false;
  Activation activation = Activation::None;
};

}  // namespace frit::schedule
