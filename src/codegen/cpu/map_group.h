/// Neighbouring Maps of a cluster that have one shape run in one loop. Their memory then streams
/// side by side, and what they pass to each other stays in registers.
///
///   for i: m[i] = f(m[i], g[i])            for i: { a = f(m[i], g[i]);  b = h(p[i], a);
///   for i: p[i] = h(p[i], m[i])     ->              m[i] = a;  p[i] = b }
#pragma once

#include <span>
#include <vector>

#include "schedule/ir/cluster.h"

namespace frit::codegen {

/// One more result of a Map.
struct SideResult {
  int step = schedule::kAbsent;
  /// A load of the place where it goes. Nothing uses its value.
  int place = schedule::kAbsent;
};

struct MapGroup {
  /// How many members it stands for.
  size_t members = 1;
  /// The last of them, with the steps of all.
  schedule::Stage stage;
  std::vector<SideResult> others;
};

/// The longest group at the start of `members`, which run to the end of their cluster.
MapGroup group_maps(const schedule::Pipeline& pipeline, std::span<const int> slot_of,
                    std::span<const schedule::Member> members);

}  // namespace frit::codegen
