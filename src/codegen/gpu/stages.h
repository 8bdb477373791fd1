/// Each kind of stage as kernel IR for a GPU, where all the threads of a block work on one region.
/// A copy and a walk over points each end with a barrier.
#pragma once

#include <functional>

#include "codegen/emitter.h"
#include "schedule/gpu/tensor_cores.h"

namespace frit::codegen::gpu {

// What emitter.h asks for.
void for_each_task(Builder& builder, const schedule::Cluster& cluster,
                   const std::function<void(Value task)>& body);
void emit_copy(Frame& frame, const LoopNest& nest, const Region& region,
               const Location& destination, Value is_first = {});
void for_each_point(Frame& frame, const LoopNest& nest, const Region& region,
                    const std::function<void(const Point&)>& visit);
void emit_map(const Work& work);
void emit_reduce(const Work& work);
void emit_contract(const Work& work);
void emit_scan(const Work& work);
void emit_sort(const Work& work);
void emit_scatter(const Work& work);

void emit_on_tensor_cores(const Work& work, const schedule::gpu::CorePanels& panels);
/// A copy without its barrier.
void start_copy(Frame& frame, const LoopNest& nest, const Region& region,
                const Location& destination, Value is_first = {});

/// A buffer from `bytes` into the member's own part of the scratch.
inline int work_buffer(const Work& work, const Dim& bytes = 0) {
  return work.frame.new_scratch_buffer(work.member.work_offset + bytes);
}

}  // namespace frit::codegen::gpu
