#include "reference.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <stdexcept>

#include <fmt/format.h>
#include <frit/ops/random.h>

namespace bench::reference {
namespace {

/// As a share of the largest expected magnitude. It allows for float32 sums of 8192 terms.
constexpr double kTolerance = 2e-5;

Matrix row_sums(const Matrix& x) { return matmul(x, ones(x.columns, 1)); }

}  // namespace

frit::Tensor random_input(const frit::Shape& shape) {
  frit::Tensor input = frit::uniform(-1, 1, shape);
  frit::eval(input);
  return input;
}

Matrix read(const frit::Tensor& tensor) {
  const std::vector<float> values = tensor.to_vector<float>();
  const int64_t columns = tensor.size(-1);
  return {std::ssize(values) / columns, columns, {values.begin(), values.end()}};
}

Matrix generate(int64_t rows, int64_t columns,
                const std::function<double(int64_t row, int64_t column)>& element) {
  Matrix result{rows, columns};
  result.values.reserve(rows * columns);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      result.values.push_back(element(row, column));
    }
  }
  return result;
}

Matrix ones(int64_t rows, int64_t columns) {
  return {rows, columns, std::vector<double>(rows * columns, 1)};
}

Matrix transpose(const Matrix& x) {
  return generate(x.columns, x.rows, [&](int64_t i, int64_t j) { return x(j, i); });
}

Matrix matmul(const Matrix& a, const Matrix& b) {
  Matrix product{a.rows, b.columns, std::vector<double>(a.rows * b.columns)};
  for (int64_t i = 0; i < a.rows; ++i) {
    for (int64_t k = 0; k < a.columns; ++k) {
      const double factor = a(i, k);
      for (int64_t j = 0; j < b.columns; ++j) {
        product.values[i * b.columns + j] += factor * b(k, j);
      }
    }
  }
  return product;
}

Matrix softmax(const Matrix& x) {
  const Matrix powers =
      generate(x.rows, x.columns, [&](int64_t i, int64_t j) { return std::exp(x(i, j)); });
  const Matrix totals = row_sums(powers);
  return generate(x.rows, x.columns,
                  [&](int64_t i, int64_t j) { return powers(i, j) / totals(i, 0); });
}

Matrix layer_norm(const Matrix& x, const Matrix& weight, const Matrix& bias) {
  const auto count = static_cast<double>(x.columns);
  const Matrix sums = row_sums(x);
  const auto centered = [&](int64_t i, int64_t j) { return x(i, j) - sums(i, 0) / count; };
  const Matrix squares = row_sums(generate(
      x.rows, x.columns, [&](int64_t i, int64_t j) { return std::pow(centered(i, j), 2); }));
  return generate(x.rows, x.columns, [&](int64_t i, int64_t j) {
    return centered(i, j) / std::sqrt(squares(i, 0) / count + 1e-5) * weight(0, j) + bias(0, j);
  });
}

Matrix bias_and_gelu(const Matrix& x, const Matrix& bias) {
  return generate(x.rows, x.columns, [&](int64_t i, int64_t j) {
    const double value = x(i, j) + bias(0, j);
    return value * (1 + std::erf(value / std::numbers::sqrt2)) / 2;
  });
}

void check(const frit::Tensor& result, const Matrix& expected) {
  const std::vector<float> values = result.to_vector<float>();
  if (values.size() != expected.values.size()) {
    throw std::runtime_error(
        fmt::format("{} elements instead of {}", values.size(), expected.values.size()));
  }
  const auto [low, high] = std::ranges::minmax(expected.values);
  const double tolerance = kTolerance * std::max(-low, high);
  for (size_t i = 0; i < values.size(); ++i) {
    const bool is_close = std::abs(values[i] - expected.values[i]) <= tolerance;
    if (!is_close) {
      throw std::runtime_error(
          fmt::format("element {} is {} instead of {}", i, values[i], expected.values[i]));
    }
  }
}

}  // namespace bench::reference
