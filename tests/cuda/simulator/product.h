/// D = epilogue(alpha * op(A) * op(B) + beta * C), as cublasLt.h describes it.
#pragma once

#include <array>
#include <cstdint>

#include "machine.h"

namespace frit::simulator {

/// A batch of column-major matrices. Strides count elements.
struct Layout {
  int type = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t leading = 0;
  int32_t batch = 1;
  int64_t batch_stride = 0;
};

struct Operation {
  int compute_type = 0;
  int scale_type = 0;
  int32_t transposes_a = 0;
  int32_t transposes_b = 0;
  uint32_t epilogue = 1;
  Address bias = 0;
};

struct Product {
  Operation operation;
  /// Of A, B, C and D.
  std::array<Layout, 4> layouts;
  std::array<Address, 4> addresses = {};
  double alpha = 1;
  double beta = 0;
};

int element_bytes(int type);

/// Throws InvalidValue if the sizes disagree.
void check_sizes(const Product& product);
/// Whether the library has this combination of types and epilogue.
bool is_supported(const Product& product);
void multiply(const Product& product, Device& device);

}  // namespace frit::simulator
