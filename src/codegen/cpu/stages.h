/// Each kind of stage as loops in kernel IR, for one region of its axes.
#pragma once

#include "codegen/cpu/map_group.h"
#include "codegen/cpu/prefetch.h"
#include "codegen/kernel/frame.h"

namespace frit::codegen {

struct MapOptions {
  std::vector<Errand> errands = {};
  /// Where it is given and false, the result is added to what the destination holds.
  Value is_first = {};
  std::span<const SideResult> others = {};
};
void emit_map(Frame& frame, const Stage& stage, const Region& region, Location destination,
              const MapOptions& options);
/// For a Map that is no stage of the pipeline, and so has no loops yet.
void emit_copy(Frame& frame, Stage stage, const Region& region, const Location& destination,
               const MapOptions& options = {});
void emit_scatter(Frame& frame, const Stage& stage, const Region& region,
                  const Location& destination);
/// Reports the indices that the stage's own loops will silently clamp.
void emit_checks(Frame& frame, const Stage& stage, const Region& region);

/// Unless `is_first`, it combines its result with what the destination holds.
void emit_reduce(Frame& frame, const Stage& stage, const Region& region,
                 const Location& destination, Value is_first, std::vector<Errand> errands);

void emit_scan(Frame& frame, const Stage& stage, const Region& region, const Location& destination);
/// `pairs` is a buffer with room for two int64 values for each position of the sorted axis.
void emit_sort(Frame& frame, const Stage& stage, const Region& region, const Location& destination,
               int pairs);

/// Leaves the result in the member's tile.
void emit_contract(Frame& frame, const Stage& stage, const Region& region,
                   const schedule::Member& member);

}  // namespace frit::codegen
