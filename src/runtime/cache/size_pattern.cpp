#include "runtime/cache/size_pattern.h"

#include <algorithm>
#include <map>
#include <optional>

#include "graph/ir/fail.h"

namespace frit::runtime {
namespace {

using Rule = SizePattern::Rule;

/// Pairs of them are tried, so this keeps a fit cheap beside the compile that follows it.
constexpr size_t kMostCandidates = 64;

bool gives(const Rule& rule, std::span<const int64_t> sizes, int64_t expected) {
  int64_t value = 0;
  return !__builtin_mul_overflow(sizes[rule.left], sizes[rule.right], &value) &&
         !__builtin_mul_overflow(value, rule.scale, &value) &&
         !__builtin_add_overflow(value, sizes[rule.addend] + rule.offset, &value) &&
         value == expected;
}

Rule copy_of(int place) { return {.scale = 1, .left = place}; }

/// Each form has one free number at most, which the first sighting settles and the others test.
std::optional<Rule> find_rule(std::span<const Sighting> sightings, int place,
                              std::span<const int> candidates) {
  const Sighting& first = sightings[0];
  std::vector<Rule> rules;
  for (const int a : candidates) {
    rules.push_back({.scale = first[place] / first[a], .left = a});
    rules.push_back({.addend = a, .offset = first[place] - first[a]});
  }
  for (const int& a : candidates) {
    for (const int b : std::span(candidates.data(), &a + 1)) {
      rules.push_back({.scale = first[place] / first[a] / first[b], .left = a, .right = b});
      rules.push_back({.scale = 1, .left = a, .addend = b, .offset = 0});
    }
  }
  const auto found = std::ranges::find_if(rules, [&](const Rule& rule) {
    return std::ranges::all_of(
        sightings, [&](const Sighting& sizes) { return gives(rule, sizes, sizes[place]); });
  });
  return found == rules.end() ? std::nullopt : std::optional(*found);
}

/// The values of one place, in the order of the sightings.
using History = std::vector<int64_t>;

/// Smaller sizes come first, as larger ones are made of them.
struct ByMagnitude {
  bool operator()(const History& a, const History& b) const {
    return std::abs(a[0]) != std::abs(b[0]) ? std::abs(a[0]) < std::abs(b[0]) : a > b;
  }
};

}  // namespace

SizePattern::SizePattern(std::span<const Sighting> sightings)
    : rules_(sightings[0].size()), sizes_(sightings[0].begin(), sightings[0].end()) {
  std::map<History, std::vector<int>, ByMagnitude> places_with;
  for (int place = 0; place < std::ssize(rules_); ++place) {
    History history;
    for (const Sighting& sizes : sightings) {
      history.push_back(sizes[place]);
    }
    if (std::ranges::count(history, history[0]) == std::ssize(history)) {
      rules_[place] = {.offset = history[0] - 1};
    } else {
      places_with[history].push_back(place);
    }
  }
  std::vector<int> candidates;
  for (const auto& [history, places] : places_with) {
    const int first = places[0];
    const std::optional<Rule> rule = find_rule(sightings, first, candidates);
    Dim size;
    if (rule) {
      size = rule->scale * sizes_[rule->left] * sizes_[rule->right] + sizes_[rule->addend] +
             rule->offset;
    } else {
      symbols_.push_back(size_symbol(fmt::format("s{}", symbols_.size()), 2));
      free_places_.push_back(first);
      size = history[0] < 0 ? -symbols_.back() : symbols_.back();
    }
    for (const int place : places) {
      rules_[place] = place == first && rule ? *rule : copy_of(first);
      sizes_[place] = size;
    }
    if (candidates.size() < kMostCandidates) {
      candidates.push_back(first);
    }
  }
}

bool SizePattern::solve(std::span<const int64_t> sizes, std::pmr::vector<int64_t>& values) const {
  for (size_t place = 0; place < rules_.size(); ++place) {
    if (!gives(rules_[place], sizes, sizes[place])) {
      return false;
    }
  }
  values.clear();
  for (const int place : free_places_) {
    values.push_back(std::abs(sizes[place]));
  }
  return true;
}

}  // namespace frit::runtime
