#include "schedule/tiling/descent.h"

#include <cmath>
#include <map>
#include <utility>

namespace frit::schedule {
namespace {

/// Tiles this much slower than the best end the search, as smaller ones only get worse.
constexpr double kHopeless = 1.5;

class Descent {
 public:
  Descent(std::span<const int> counts, const std::function<double(const Choice&)>& cost)
      : counts_(counts), cost_(cost), best_(counts.size()), least_(cost(best_)) {}

  Choice run() && {
    descend();
    for (size_t axis = 0; axis < best_.size(); ++axis) {
      for (Choice alone(best_.size()); alone[axis] < counts_[axis]; ++alone[axis]) {
        consider(alone);
      }
    }
    while (improve()) {
    }
    return std::move(best_);
  }

 private:
  double consider(const Choice& choice) {
    for (size_t axis = 0; axis < choice.size(); ++axis) {
      if (choice[axis] < 0 || choice[axis] >= counts_[axis]) {
        return INFINITY;
      }
    }
    const auto [known, is_new] = costs_.try_emplace(choice);
    const double cost = known->second = is_new ? cost_(choice) : known->second;
    if (cost < least_) {
      least_ = cost;
      best_ = choice;
    }
    return cost;
  }

  /// Shrinks whichever axis then costs least, again and again, and past small rises.
  void descend() {
    for (Choice choice = best_;;) {
      int* chosen = nullptr;
      double chosen_cost = least_ * kHopeless;
      for (int& place : choice) {
        ++place;
        if (const double cost = consider(choice); cost < chosen_cost) {
          chosen = &place;
          chosen_cost = cost;
        }
        --place;
      }
      if (chosen == nullptr) {
        return;
      }
      ++*chosen;
    }
  }

  /// Trades one axis against another.
  bool improve() {
    const Choice start = best_;
    for (size_t a = 0; a < start.size(); ++a) {
      for (size_t b = 0; b < start.size(); ++b) {
        for (const auto& [down, up] : {std::pair(1, 1), {2, 1}, {1, 2}, {2, 2}}) {
          Choice choice = start;
          choice[a] += down;
          choice[b] -= up;
          consider(choice);
        }
      }
    }
    return best_ != start;
  }

  std::span<const int> counts_;
  const std::function<double(const Choice&)>& cost_;
  Choice best_;
  double least_;
  std::map<Choice, double> costs_;
};

}  // namespace

Choice descend_candidates(std::span<const int> counts,
                          const std::function<double(const Choice&)>& cost) {
  return Descent(counts, cost).run();
}

}  // namespace frit::schedule
