/// Chooses the form of each product.
///
/// - Narrow integers are multiplied in [words](words.h).
/// - A sum over the scaled results of short products becomes one contraction with block scales,
///   which keeps those results in registers.
/// - A few rows by a matrix that is contiguous along K are a reduction, which reads the matrix once
///   and where it lies. But a constant matrix that needs decoding is packed, for any number of
///   rows.
///
///   s[i, j, b] = sum over k of a[i, b, k] * w[j, b, k];  y[i, j] = sum over b of s[i, j, b] * d[j,
///   b]
///     ->   y[i, j] = sum over b of (sum over k of a[i, b, k] * w[j, b, k]) * d[j, b]
#pragma once

#include "schedule/schedule.h"

namespace frit::schedule::cpu {

void choose_products(Schedule& schedule);

}  // namespace frit::schedule::cpu
