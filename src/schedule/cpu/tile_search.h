/// A short search over several ladders at once, each of which leads from large tiles to small.
#pragma once

#include <functional>
#include <span>
#include <vector>

namespace frit::schedule {

/// A place on each ladder, where 0 is the top.
using Rungs = std::vector<int>;

/// The cheapest that it finds. `heights` gives the number of rungs of each ladder.
Rungs search_rungs(std::span<const int> heights, const std::function<double(const Rungs&)>& cost);

}  // namespace frit::schedule
