/// Each kind of stage as kernel IR for a GPU, where all the threads of a block work on one region.
#pragma once

#include <functional>

#include "codegen/kernel/frame.h"
#include "codegen/kernel/point.h"

namespace frit::codegen::cuda {

/// One member's share of one tile.
struct Work {
  Frame& frame;
  const schedule::Block& block;
  const schedule::Member& member;
  const Stage& stage;
  const Region& region;
  const Location& destination;
  /// Where it is false, a reduction combines its result with what the destination holds.
  Value is_first;

  DType dtype() const { return frame.pipeline().values[stage.value].dtype; }
  /// A buffer from `bytes` into the member's own part of the scratch.
  int work_buffer(const Dim& bytes = 0) const {
    return frame.new_scratch_buffer(member.work_offset + bytes);
  }
};

/// Ends with a barrier. A contraction leaves its result in the member's tile.
void emit_stage(const Work& work);

/// A Map that is no member, and a barrier. Where `is_first` is given and false, it adds its result
/// to what the destination holds.
void emit_copy(Frame& frame, const Stage& stage, const Region& region, const Location& destination,
               Value is_first);

/// Evaluates a Map at each of its points, some more than once, and ends with a barrier.
void for_each_point(Frame& frame, const Stage& stage, const Region& region,
                    const std::function<void(const Point&)>& visit);

void emit_reduce(const Work& work);
void emit_contract(const Work& work);
void emit_scan(const Work& work);
void emit_sort(const Work& work);

}  // namespace frit::codegen::cuda
