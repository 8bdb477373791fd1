#pragma once

#include "frit/ops/elementwise.h"

namespace frit::api {

/// Keys' cubic filter, whose slope at a distance of 1 is `a`.
struct CubicFilter {
  double a = -0.75;

  /// The weight of a pixel at a distance from 0 to 1, and from 1 to 2.
  Tensor near(const Tensor& distance) const {
    return (distance * (a + 2) - (a + 3)) * distance * distance + 1;
  }
  Tensor far(const Tensor& distance) const {
    return ((distance * a - 5 * a) * distance + 8 * a) * distance - 4 * a;
  }
  /// The weight of pixel `step`, from -1 to 2, for a point that lies `share` beyond pixel 0.
  Tensor weight(const Tensor& share, int step) const {
    const Tensor distance = step <= 0 ? share - step : step - share;
    return step == 0 || step == 1 ? near(distance) : far(distance);
  }
};

}  // namespace frit::api
