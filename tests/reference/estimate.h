/// What the reference evaluator knows about one element: every value that frit may rightly give.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "frit/dtype.h"

namespace frit::test {

/// An integer or bool is one number. A float is an interval whose ends its dtype can hold, in the
/// order that puts -0 below +0, and both ends are NaN for a NaN. Rounding is monotonic, so an
/// exactly rounded op takes points to points and adds no slack to an interval.
struct Estimate {
  union {
    int64_t integer = 0;
    double low;
  };
  double high = 0;
  /// False where anything is right, as for the comparison of two intervals that overlap.
  bool known = true;
  /// A product that was rounded, which an addition may take unrounded in an FMA.
  bool rounded_product = false;

  bool is_nan() const { return known && std::isnan(low); }
  /// One float, but perhaps for the sign of a zero.
  bool is_point() const { return known && !(low < high); }
};
using Estimates = std::vector<Estimate>;

inline Estimate unknown() { return {.integer = 0, .known = false}; }
inline Estimate interval(double low, double high) { return {.low = low, .high = high}; }
inline Estimate point(double value) { return interval(value, value); }
/// Wraps to the dtype.
Estimate whole_number(int64_t value, DType dtype);

/// a < b, where -0 < +0.
inline bool precedes(long double a, long double b) {
  return a < b || (a == b && std::signbit(a) && !std::signbit(b));
}

/// The nearest value of a float dtype, by way of float32 for the 16-bit ones.
double round_to(long double value, DType dtype);

/// The arithmetic of float64, or else of float32.
struct Precision {
  int digits;
  double smallest;
  double largest;
  /// Of one term of a sum. frit cascades long sums, so the error may not keep growing with them.
  int64_t most_roundings = 1024;
};
Precision precision_of(DType dtype);

/// The least interval that holds both.
Estimate hull(const Estimate& a, const Estimate& b, DType dtype);
/// Widens a rounded product to hold its exact value.
Estimate unrounded(const Estimate& x, DType dtype);

Estimate load_element(const void* address, DType dtype);
/// Writes one of the values that the estimate allows.
void store_element(const Estimate& x, void* address, DType dtype);

bool admits(const Estimate& expected, const Estimate& actual, DType dtype);
std::string to_string(const Estimate& x, DType dtype);

}  // namespace frit::test
