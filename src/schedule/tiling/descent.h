/// A short search over the candidate tile sizes of several axes, each listed from large to small.
#pragma once

#include <functional>
#include <span>
#include <vector>

namespace frit::schedule {

/// A place in each list, where 0 is the largest.
using Choice = std::vector<int>;

/// The cheapest that it finds. `counts` gives the length of each list.
Choice descend_candidates(std::span<const int> counts,
                          const std::function<double(const Choice&)>& cost);

}  // namespace frit::schedule
