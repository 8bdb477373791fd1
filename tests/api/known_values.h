/// Tables of results that PyTorch gives for the same calls.
#pragma once

#include <limits>
#include <source_location>
#include <vector>

#include "frit/frit.h"
#include "support/support.h"

namespace frit::test {

inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kInf = std::numeric_limits<double>::infinity();

struct Known {
  Known(Tensor actual, DType dtype, Shape shape, std::vector<double> values,
        std::source_location row = std::source_location::current())
      : actual(std::move(actual)),
        dtype(dtype),
        shape(std::move(shape)),
        values(std::move(values)),
        row(row) {}

  Tensor actual;
  DType dtype;
  Shape shape;
  std::vector<double> values;
  std::source_location row;
};

/// Evaluates the rows together. Floats have 7 digits, which makes 16-bit results exact.
inline void expect_known(const std::vector<Known>& rows) {
  std::vector<Tensor> tensors;
  tensors.reserve(rows.size());
  for (const Known& known : rows) {
    tensors.push_back(known.actual);
  }
  eval(tensors);
  for (const Known& known : rows) {
    const testing::ScopedTrace trace(known.row.file_name(), static_cast<int>(known.row.line()), "");
    EXPECT_THAT(known.actual, testing::AllOf(HasDType(known.dtype), HasShape(known.shape),
                                             HasValues(known.values, 1e-6)));
  }
}

}  // namespace frit::test
