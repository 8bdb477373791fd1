#include "schedule/memory/live_bytes.h"

#include <algorithm>
#include <climits>
#include <numeric>

namespace frit::schedule {
namespace {

/// A peak may rise by this share, and so many bytes more, or one value of a symbolic size.
constexpr double kMostRise = 0.0625;
constexpr double kSpareBytes = 4 << 20;
/// Smaller values are left out, which keeps most merges from walking over the places. So are
/// symbolic ones that go so many times into another.
constexpr double kLeastBytes = 32 << 10;
constexpr int64_t kNegligible = 16;

}  // namespace

LiveBytes::LiveBytes(const Dataflow& flow, std::span<const Cluster> clusters)
    : flow_(flow),
      places_(flow.pipeline.stages().size()),
      lives_(flow.pipeline.values().size()),
      users_(lives_.size()) {
  for (int place = 0; place < std::ssize(clusters); ++place) {
    for (const Member& member : clusters[place].members) {
      places_[member.stage] = place;
      for (const Dependency& access : flow.dependencies[member.stage]) {
        const ValueInfo& value = flow.pipeline.value(access.value);
        Life& life = lives_[flow.storage[access.value]];
        users_[flow.storage[access.value]].push_back(member.stage);
        life.last = place;
        if (access.writes && value.replaces == kAbsent && member.home != Home::Tile) {
          life = {place, place, 1};
        }
        life.weight = value.output() != kAbsent || value.is_constant ? 0 : life.weight;
      }
    }
  }
  weigh(clusters.size());
}

void LiveBytes::weigh(size_t places) {
  std::map<Dim, std::vector<Life*>, graph::StructuralLess> by_size;
  for (size_t value = 0; value < lives_.size(); ++value) {
    if (lives_[value].weight != 0) {
      by_size[flow_.pipeline.value(value).bytes()].push_back(&lives_[value]);
    }
  }
  profiles_.push_back({std::vector<double>(places + 1), kSpareBytes});
  for (const auto& [bytes, lives] : by_size) {
    const auto dwarfs = [&bytes = bytes](const auto& other) {
      const std::optional<Dim> times = graph::exact_quotient(other.first, bytes);
      return times && size_hint(*times) >= kNegligible;
    };
    const bool is_static = bytes.is_constant();
    const bool counts = is_static ? static_cast<double>(bytes) >= kLeastBytes
                                  : std::ranges::none_of(by_size, dwarfs);
    if (counts && !is_static) {
      profiles_.push_back({std::vector<double>(places + 1), 1});
    }
    for (Life* life : lives) {
      life->weight = !counts ? 0 : is_static ? static_cast<double>(bytes) : 1;
      life->profile = is_static ? 0 : profiles_.size() - 1;
      profiles_[life->profile].live[life->first] += life->weight;
      profiles_[life->profile].live[life->last + 1] -= life->weight;
    }
  }
  for (Profile& profile : profiles_) {
    std::partial_sum(profile.live.begin(), profile.live.end(), profile.live.begin());
  }
}

std::map<int, LiveBytes::Life> LiveBytes::lives_after(const Cluster& merged,
                                                      const std::map<int, int>& moves) const {
  std::map<int, Life> changed;
  for (const auto& [stage, place] : moves) {
    for (const Dependency& access : flow_.dependencies[stage]) {
      if (const int storage = flow_.storage[access.value]; lives_[storage].weight != 0) {
        changed[storage] = {INT_MAX, 0, lives_[storage].weight, lives_[storage].profile};
      }
    }
  }
  for (auto& [storage, life] : changed) {
    for (const int user : users_[storage]) {
      const int place = moves.contains(user) ? moves.at(user) : places_[user];
      life.first = std::min(life.first, place);
      life.last = std::max(life.last, place);
    }
  }
  for (const Member& member : merged.members) {
    const auto elided = changed.find(flow_.pipeline.stage(member.stage).value);
    if (member.home == Home::Tile && elided != changed.end()) {
      elided->second.weight = 0;
    }
  }
  return changed;
}

bool LiveBytes::admit(const Cluster& merged, const std::map<int, int>& moves, bool may_rise) {
  int first = INT_MAX;
  int last = 0;
  for (const auto& [stage, place] : moves) {
    first = std::min({first, place, places_[stage]});
    last = std::max({last, place, places_[stage]});
  }
  const std::map<int, Life> changed = lives_after(merged, moves);
  // Of each profile that changes, the part from the first place to the last.
  std::map<size_t, std::vector<double>> parts;
  for (const auto& [storage, life] : changed) {
    const std::vector<double>& live = profiles_[life.profile].live;
    auto& part = parts.try_emplace(life.profile, &live[first], &live[last + 1]).first->second;
    for (const auto& [each, sign] : {std::pair(lives_[storage], -1), std::pair(life, 1)}) {
      for (int at = std::max(each.first, first); at <= std::min(each.last, last); ++at) {
        part[at - first] += sign * each.weight;
      }
    }
  }
  for (const auto& [id, part] : parts) {
    auto& [live, spare, most] = profiles_[id];
    const double before = *std::max_element(&live[first], &live[last + 1]);
    if (const double after = std::ranges::max(part); after > before) {
      most = std::min(most, std::ranges::max(live) * (1 + kMostRise) + spare);
      if (after > most || (!may_rise && after > before + spare)) {
        return false;
      }
    }
  }
  for (const auto& [id, part] : parts) {
    std::ranges::copy(part, &profiles_[id].live[first]);
  }
  for (const auto& [storage, life] : changed) {
    lives_[storage] = life;
  }
  for (const auto& [stage, place] : moves) {
    places_[stage] = place;
  }
  return true;
}

}  // namespace frit::schedule
