#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

namespace bench {

/// The mean real time of `calls` calls in a row.
template <typename Work>
double seconds_per_call(int calls, const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  for (int call = 0; call < calls; ++call) {
    work();
  }
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls;
}

inline double median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

}  // namespace bench
