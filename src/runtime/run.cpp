#include "runtime/run.h"

#include <chrono>
#include <cstring>

#include "graph/fail.h"
#include "graph/shape.h"
#include "runtime/counters.h"
#include "runtime/dump.h"
#include "runtime/pool.h"
#include "runtime/stack_memory.h"
#include "runtime/team.h"

namespace frit::runtime {
namespace {

using codegen::Binding;
using codegen::CheckReport;

std::shared_ptr<void> allocate_arena(int64_t bytes, Allocator* allocator) {
  if (bytes == 0) {
    return nullptr;
  }
  if (allocator == nullptr) {
    return allocate(bytes);
  }
  void* memory = allocator->allocate(bytes);
  if (memory == nullptr) {
    fail("Program::run: the allocator gave no memory for an arena of {} bytes", bytes);
  }
  std::shared_ptr<void> arena(memory, [=](void* freed) { allocator->deallocate(freed, bytes); });
  if (reinterpret_cast<uintptr_t>(memory) % schedule::kAlignment != 0) {
    fail("Program::run: the allocator must align its memory to {} bytes", schedule::kAlignment);
  }
  return arena;
}

/// Each step gets a parallel region of its own. Printing waits, lest the threads fall asleep.
void run_timed(const Program& program, const Frame& frame) {
  std::vector<double> nanoseconds;
  nanoseconds.reserve(program.steps.size());
  for (const Step& step : program.steps) {
    const auto start = std::chrono::steady_clock::now();
    run_steps({&step, 1}, frame);
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    nanoseconds.push_back(time.count());
  }
  for (size_t index = 0; index < program.steps.size(); ++index) {
    const Step& step = program.steps[index];
    const double time = nanoseconds[index];
    log(fmt::format("time: {:10.1f} us {:8.1f} GB/s {:8.1f} GFLOP/s {:3} threads  {}", time / 1000,
                    step.bytes / time, step.flops / time, step.workers, step.name));
  }
}

std::vector<BadIndex> read_reports(const Program& program, std::span<const CheckReport> reports) {
  std::vector<BadIndex> bad_indices;
  for (size_t check = 0; check < reports.size(); ++check) {
    if (reports[check].failed != 0) {
      const auto& [op, complaint, outputs] = program.checks[check];
      const std::string message =
          fmt::format("{}: index {} {}", op, reports[check].index, complaint);
      bad_indices.push_back({std::make_exception_ptr(IndexError(message)), outputs});
    }
  }
  return bad_indices;
}

}  // namespace

std::vector<BadIndex> run(const Program& program, std::span<void* const> inputs,
                          std::span<void* const> outputs, Allocator* allocator) {
  const std::shared_ptr<void> arena = allocate_arena(program.arena_bytes, allocator);
  StackMemory<4096> memory;
  std::pmr::vector<CheckReport> reports(program.checks.size(), &memory);
  std::pmr::vector<void*> arguments(&memory);
  arguments.reserve(program.bindings.size());
  for (const auto& [space, index, byte_offset] : program.bindings) {
    void* base = space == Binding::Space::Input    ? inputs[index]
                 : space == Binding::Space::Output ? outputs[index]
                 : space == Binding::Space::Check  ? &reports[index]
                                                   : arena.get();
    arguments.push_back(static_cast<std::byte*>(base) + byte_offset);
  }

  const Frame frame{arguments.data(), static_cast<std::byte*>(arena.get())};
  if (is_debugging(Topic::Time)) {
    run_timed(program, frame);
  } else {
    run_steps(program.steps, frame);
  }
  counters.kernels_launched.fetch_add(std::ssize(program.steps), std::memory_order_relaxed);
  counters.arena_bytes.store(program.arena_bytes, std::memory_order_relaxed);
  counters.arena_lower_bound.store(program.arena_lower_bound, std::memory_order_relaxed);
  return read_reports(program, reports);
}

std::vector<BadIndex> run_into_buffers(const Program& program, std::span<void* const> inputs,
                                       std::span<const graph::Buffer* const> buffers,
                                       std::span<graph::Buffer> outputs) {
  StackMemory<512> memory;
  std::pmr::vector<void*> addresses(outputs.size(), &memory);
  for (size_t index = 0; index < outputs.size(); ++index) {
    const auto& [dtype, shape, donor] = program.outputs[index];
    outputs[index] = donor == schedule::kAbsent
                         ? allocate_buffer(shape, dtype)
                         : graph::Buffer{buffers[donor]->storage, buffers[donor]->data,
                                         graph::row_major_strides(shape), true};
    addresses[index] = outputs[index].data;
  }
  return run(program, inputs, addresses);
}

std::shared_ptr<void> move_to_copy(void*& address, int64_t begin, int64_t end) {
  std::shared_ptr<void> copy = allocate(end - begin);
  std::memcpy(copy.get(), static_cast<std::byte*>(address) + begin, end - begin);
  address = static_cast<std::byte*>(copy.get()) - begin;
  return copy;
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
