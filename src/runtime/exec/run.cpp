#include "runtime/exec/run.h"

#include <chrono>

#include "graph/ir/fail.h"
#include "graph/ir/shape.h"
#include "runtime/compile/folding.h"
#include "runtime/cuda/launch.h"
#include "runtime/debug/attribution.h"
#include "runtime/debug/checking.h"
#include "runtime/debug/counters.h"
#include "runtime/debug/timing.h"
#include "runtime/exec/lending.h"
#include "runtime/exec/parallel_region.h"
#include "runtime/memory/memory.h"
#include "runtime/memory/stack_memory.h"
#include "runtime/mesh/mesh_program.h"

namespace frit::runtime {
namespace {

using codegen::Binding;
using codegen::CheckReport;

/// Each launch gets a parallel region of its own. Printing waits, lest the threads fall asleep.
void run_one_by_one(std::span<const Launch> launches, const Frame& frame, const CheckedRun* checked,
                    Observer* observer) {
  std::vector<double> nanoseconds;
  nanoseconds.reserve(launches.size());
  for (const Launch& launch : launches) {
    observe(observer, launch, [&] {
      const auto start = std::chrono::steady_clock::now();
      checked != nullptr ? checked->run(launch) : run_launches({&launch, 1}, frame);
      const auto time = std::chrono::steady_clock::now() - start;
      nanoseconds.push_back(std::chrono::duration<double, std::nano>(time).count());
    });
  }
  if (is_timing()) {
    show_times(launches, nanoseconds);
  }
}

std::vector<BadIndex> read_reports(const Program& program, std::span<const CheckReport> reports) {
  std::vector<BadIndex> bad_indices;
  for (size_t check = 0; check < reports.size(); ++check) {
    if (reports[check].failed != 0) {
      const auto& [op, complaint, outputs] = program.checks[check];
      const IndexError bad_index(
          fmt::format("{}: index {} {}", op, reports[check].index, complaint));
      bad_indices.push_back({op.empty() ? std::make_exception_ptr(Error(complaint))
                                        : std::make_exception_ptr(bad_index),
                             outputs});
    }
  }
  return bad_indices;
}

void run_on_cpu(const Program& program, std::span<void* const> inputs,
                std::span<void* const> outputs, std::span<CheckReport> reports,
                const RunOptions& options, const Folding* folding) {
  StackMemory<4096> memory;
  std::pmr::vector<void*> completed(&memory);
  if (folding != nullptr) {
    completed.assign(inputs.begin(), inputs.end());
    folding->complete(completed, [&](const Program& fold, std::span<void* const> so_far) {
      run_on_cpu(fold, so_far, {}, {}, {.allocator = options.allocator}, nullptr);
      counters.kernels_launched.fetch_add(1, std::memory_order_relaxed);
    });
    inputs = completed;
  }
  const auto arena = allocate_for_run(program.arena_bytes, program.device, options);
  std::pmr::vector<void*> arguments(program.bindings.size(), &memory);
  const Frame frame{arguments.data(), static_cast<std::byte*>(arena.get())};
  const auto checked =
      program.slots.empty() || is_timing() ? nullptr : std::make_unique<CheckedRun>(program, frame);
  const auto run_part = [&](std::span<const Launch> launches, std::span<void* const> addresses) {
    for (const Launch& launch : launches) {
      for (int n = launch.first_binding; n < launch.first_binding + launch.binding_count; ++n) {
        const auto& [space, index, byte_offset, value_bytes, slot] = program.bindings[n];
        void* base = space == Binding::Space::Input    ? inputs[index]
                     : space == Binding::Space::Output ? addresses[index]
                     : space == Binding::Space::Check  ? &reports[index]
                     : space == Binding::Space::Size   ? const_cast<int64_t*>(&program.sizes[index])
                                                       : arena.get();
        arguments[n] = static_cast<std::byte*>(base) + byte_offset.value();
      }
    }
    if (is_timing() || checked || options.observer != nullptr) {
      run_one_by_one(launches, frame, checked.get(), options.observer);
    } else {
      run_launches(launches, frame);
    }
  };
  if (options.lender == nullptr) {
    run_part(program.launches, outputs);
  } else {
    run_in_parts(program, inputs.size(), *options.lender, is_timing(), run_part);
  }
}

}  // namespace

std::vector<BadIndex> run(const Program& program, std::span<void* const> inputs,
                          std::span<void* const> outputs, const RunOptions& options,
                          const Folding* folding) {
  StackMemory<512> memory;
  std::pmr::vector<CheckReport> reports(program.checks.size(), &memory);
  if (program.device.kind == DeviceKind::Cuda) {
    cuda::queue_launches(program, inputs, outputs, reports, options);
  } else {
    run_on_cpu(program, inputs, outputs, reports, options,
               folding != nullptr ? folding : program.folding.get());
  }
  counters.kernels_launched.fetch_add(std::ssize(program.launches), std::memory_order_relaxed);
  counters.arena_bytes.store(program.arena_bytes, std::memory_order_relaxed);
  counters.arena_lower_bound.store(program.arena_lower_bound, std::memory_order_relaxed);
  return read_reports(program, reports);
}

std::vector<BadIndex> run_into_buffers(const Program& program, std::span<void* const> inputs,
                                       std::span<const graph::Buffer* const> buffers,
                                       std::span<graph::Buffer> outputs, const Folding* folding) {
  if (program.mesh) {
    return program.mesh->run(program, inputs, outputs);
  }
  StackMemory<512> memory;
  std::pmr::vector<void*> addresses(outputs.size(), &memory);
  for (size_t index = 0; index < outputs.size(); ++index) {
    const auto& [dtype, shape, donor] = program.outputs[index];
    outputs[index] = donor == schedule::kAbsent
                         ? allocate_buffer(shape, dtype, program.device)
                         : graph::Buffer{buffers[donor]->storage, buffers[donor]->data,
                                         graph::row_major_strides(shape), true};
    addresses[index] = outputs[index].data;
  }
  return run(program, inputs, addresses, {}, folding);
}

bool can_donate(const graph::Node& node, int64_t views) {
  const graph::Buffer* buffer = node.buffer();
  if (buffer == nullptr || !buffer->owned || buffer->storage.use_count() != 1 + views) {
    return false;
  }
  // The count is read without ordering, and another thread may just have finished with a view.
  std::atomic_thread_fence(std::memory_order_acquire);
  return graph::is_row_major(node.shape, buffer->strides);
}

}  // namespace frit::runtime
