/// A schedule as text.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "schedule/schedule.h"

namespace frit::schedule {

/// An instruction whose value never has a buffer of its own.
struct Elision {
  int instruction = kAbsent;
  /// "inlined", "tile" or "accumulator".
  std::string_view home;
  /// The value that it was fused into.
  int root = kAbsent;
  int cluster = kAbsent;
};
std::vector<Elision> elisions_of(const Schedule& schedule);

/// Such as "map".
std::string_view kind_name(const LoopNest& nest);

/// The clusters with their stages and tiles, and the merges that were refused. `with_steps` adds
/// each stage's body and dependencies.
std::string describe_clusters(const Schedule& schedule, bool with_steps = false);
/// The slots, the elisions and the arena.
std::string describe_plan(const Schedule& schedule);

/// What a schedule holds so far, after any pass: a part for each instruction or stage, and for each
/// cluster. A part's text changes only if the part does.
std::vector<std::string> describe_parts(const Schedule& schedule);

}  // namespace frit::schedule
