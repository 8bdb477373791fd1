/// The expected results, from plain loops in float64.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include <frit/tensor.h>

namespace bench::reference {

/// Row-major. A vector is one row.
struct Matrix {
  int64_t rows = 0;
  int64_t columns = 0;
  std::vector<double> values;

  double operator()(int64_t row, int64_t column) const { return values[row * columns + column]; }
};

/// An evaluated row-major tensor of values between -1 and 1.
frit::Tensor random_input(const frit::Shape& shape);

Matrix read(const frit::Tensor& tensor);
Matrix generate(int64_t rows, int64_t columns,
                const std::function<double(int64_t row, int64_t column)>& element);
Matrix ones(int64_t rows, int64_t columns);
Matrix transpose(const Matrix& x);
Matrix matmul(const Matrix& a, const Matrix& b);
Matrix softmax(const Matrix& x);
Matrix layer_norm(const Matrix& x, const Matrix& weight, const Matrix& bias);
Matrix bias_and_gelu(const Matrix& x, const Matrix& bias);

/// Throws unless every element of `result` is within rounding of the expected one.
void check(const frit::Tensor& result, const Matrix& expected);

}  // namespace bench::reference
