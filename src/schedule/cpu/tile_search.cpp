#include "schedule/cpu/tile_search.h"

#include <cmath>
#include <utility>

namespace frit::schedule {
namespace {

/// Tiles this much slower than the best end the search, as smaller ones only get worse.
constexpr double kHopeless = 1.5;

class RungSearch {
 public:
  RungSearch(std::span<const int> heights, const std::function<double(const Rungs&)>& cost)
      : heights_(heights), cost_(cost), best_(heights.size()), least_(cost(best_)) {}

  Rungs run() && {
    descend();
    for (size_t ladder = 0; ladder < best_.size(); ++ladder) {
      for (Rungs alone(best_.size()); alone[ladder] < heights_[ladder]; ++alone[ladder]) {
        consider(alone);
      }
    }
    while (improve()) {
    }
    return std::move(best_);
  }

 private:
  double consider(const Rungs& rungs) {
    for (size_t ladder = 0; ladder < rungs.size(); ++ladder) {
      if (rungs[ladder] < 0 || rungs[ladder] >= heights_[ladder]) {
        return INFINITY;
      }
    }
    const double cost = cost_(rungs);
    if (cost < least_) {
      least_ = cost;
      best_ = rungs;
    }
    return cost;
  }

  /// Steps down whichever ladder then costs least, again and again, and past small rises.
  void descend() {
    for (Rungs rungs = best_;;) {
      int* chosen = nullptr;
      double chosen_cost = least_ * kHopeless;
      for (int& rung : rungs) {
        ++rung;
        if (const double cost = consider(rungs); cost < chosen_cost) {
          chosen = &rung;
          chosen_cost = cost;
        }
        --rung;
      }
      if (chosen == nullptr) {
        return;
      }
      ++*chosen;
    }
  }

  /// Trades one ladder against another.
  bool improve() {
    const Rungs start = best_;
    for (size_t a = 0; a < start.size(); ++a) {
      for (size_t b = 0; b < start.size(); ++b) {
        for (const auto& [down, up] : {std::pair(1, 1), {2, 1}, {1, 2}, {2, 2}}) {
          Rungs rungs = start;
          rungs[a] += down;
          rungs[b] -= up;
          consider(rungs);
        }
      }
    }
    return best_ != start;
  }

  std::span<const int> heights_;
  const std::function<double(const Rungs&)>& cost_;
  Rungs best_;
  double least_;
};

}  // namespace

Rungs search_rungs(std::span<const int> heights, const std::function<double(const Rungs&)>& cost) {
  return RungSearch(heights, cost).run();
}

}  // namespace frit::schedule
