#include "codegen/emitter.h"

#include "codegen/cpu/stages.h"
#include "codegen/gpu/sharing.h"
#include "codegen/gpu/stages.h"

namespace frit::codegen {
namespace {

constexpr Emitter kCpu{
    .for_each_task = cpu::for_each_task,
    .emit_kind = {cpu::emit_map, cpu::emit_reduce, cpu::emit_contract, cpu::emit_scan,
                  cpu::emit_sort, cpu::emit_scatter},
    .end_section = [](Builder& /*builder*/) {},
    .emit_copy = cpu::emit_copy,
    .for_each_point = cpu::for_each_point,
    .trim_scratch = nullptr,
    .vector_alignment = 1,
    .passes_sizes_by_value = false,
};

constexpr Emitter kGpu{
    .for_each_task = gpu::for_each_task,
    .emit_kind = {gpu::emit_map, gpu::emit_reduce, gpu::emit_contract, gpu::emit_scan,
                  gpu::emit_sort, gpu::emit_scatter},
    .end_section = [](Builder& builder) { builder.barrier(); },
    .emit_copy = gpu::emit_copy,
    .for_each_point = gpu::for_each_point,
    .trim_scratch = gpu::trim_sharing,
    .vector_alignment = schedule::Gpu::kVectorBytes,
    .passes_sizes_by_value = true,
};

}  // namespace

const Emitter& emitter_of(const schedule::Target& target) { return target.gpu ? kGpu : kCpu; }

}  // namespace frit::codegen
