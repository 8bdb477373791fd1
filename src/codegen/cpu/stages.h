/// Each kind of stage as kernel IR for a CPU, where one thread works on a region in vectors.
#pragma once

#include <functional>

#include "codegen/emitter.h"

namespace frit::codegen::cpu {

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

}  // namespace frit::codegen::cpu
