#include "runtime/cuda/launch.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "graph/ir/fail.h"
#include "runtime/cuda/assertion.h"
#include "runtime/cuda/kernel.h"
#include "runtime/cuda/memory.h"
#include "runtime/cuda/product.h"
#include "runtime/cuda/replay.h"
#include "runtime/debug/attribution.h"
#include "runtime/debug/timing.h"
#include "runtime/exec/lending.h"
#include "runtime/memory/memory.h"
#include "runtime/memory/stack_memory.h"

namespace frit::runtime::cuda {
namespace {

using abi::Address;
using codegen::Binding;
using codegen::CheckReport;

/// Stands for the address of a run's memory until its size is known. It has the same alignment.
constexpr Address kNominalBase = kAlignment;

int64_t aligned(int64_t bytes) { return schedule::round_up(bytes, kAlignment); }

bool is_in_own_memory(const Binding& binding) {
  return binding.space == Binding::Space::Arena || binding.space == Binding::Space::Check;
}

/// Scratch lies in shared memory unless the plan put it in the arena.
int64_t shared_bytes_of(const Launch& launch) {
  return launch.scratch.arena_offset == schedule::kAbsent ? launch.scratch.bytes.value() : 0;
}

/// One run. Its memory is one block: the arena, the reports and the library's workspace.
class Run {
 public:
  Run(const Program& program, const Context& context, const RunOptions& options)
      : program_(program),
        context_(context),
        stream_(options.stream),
        observer_(options.observer),
        reports_offset_(aligned(program.arena_bytes)),
        workspace_offset_(reports_offset_ + aligned(program.checks.size() * sizeof(CheckReport))) {}

  void bind(std::span<void* const> inputs, std::span<void* const> outputs) {
    words_.reserve(program_.bindings.size());
    for (const Binding& binding : program_.bindings) {
      Address base = kNominalBase;
      if (binding.space == Binding::Space::Check) {
        base += reports_offset_ + binding.index * sizeof(CheckReport);
      } else if (binding.space == Binding::Space::Size) {
        base = std::bit_cast<Address>(&program_.sizes[binding.index]);
      } else if (binding.space == Binding::Space::Input ||
                 (binding.space == Binding::Space::Output && !outputs.empty())) {
        base = std::bit_cast<Address>(
            (binding.space == Binding::Space::Input ? inputs : outputs)[binding.index]);
      }
      Address word = base + binding.byte_offset.value();
      if (binding.value_bytes != 0) {
        const auto* value = std::bit_cast<const void*>(std::exchange(word, 0));
        std::memcpy(&word, value, binding.value_bytes);
      }
      words_.push_back(word);
    }
  }

  /// Chooses each launch's code by the alignment of its arguments, and returns the bytes to
  /// allocate.
  int64_t prepare() {
    const CurrentContext current(context_);
    int64_t workspace_bytes = 0;
    steps_.reserve(program_.launches.size());
    for (const Launch& launch : program_.launches) {
      Step& step =
          steps_.emplace_back(Step{.blocks = static_cast<unsigned>(launch.workers),
                                   .threads = static_cast<unsigned>(launch.threads),
                                   .shared_bytes = static_cast<unsigned>(shared_bytes_of(launch)),
                                   .scratch_bytes = launch.scratch.bytes,
                                   .words = words_of(launch)});
      if (launch.product) {
        step.plan = ProductPlan::find(context_, *launch.product, step.words);
        workspace_bytes = std::max(workspace_bytes, step.plan->workspace_bytes());
      } else if (launch.workers != 0) {
        step.function =
            launch.code.on_gpu->function(context_, pointers_of(launch), step.shared_bytes);
      }
    }
    // Even with no capture, so that a warm-up leaves nothing to load during one.
    assertion_ = program_.checks.empty() ? nullptr : assertion_kernel(context_);
    return workspace_offset_ + workspace_bytes;
  }

  void place(void* memory) {
    base_ = std::bit_cast<Address>(memory);
    for (size_t index = 0; index < words_.size(); ++index) {
      words_[index] += is_in_own_memory(program_.bindings[index]) ? base_ - kNominalBase : 0;
    }
    for (size_t index = 0; index < steps_.size(); ++index) {
      const int64_t offset = steps_[index].plan
                                 ? workspace_offset_
                                 : program_.launches[index].scratch.arena_offset.value();
      steps_[index].scratch = offset == schedule::kAbsent ? 0 : base_ + offset;
    }
  }

  /// For outputs that `bind` was not given. The code was chosen as if they were aligned.
  void place_outputs(std::span<const Launch> launches, std::span<void* const> outputs) {
    for (const Launch& launch : launches) {
      for (int n = launch.first_binding; n < launch.first_binding + launch.binding_count; ++n) {
        if (const Binding& binding = program_.bindings[n];
            binding.space == Binding::Space::Output) {
          const auto address = std::bit_cast<Address>(outputs[binding.index]);
          if (address % kAlignment != 0) {
            fail("Program::run: the lender must align its memory to {} bytes", kAlignment);
          }
          words_[n] += address - kNominalBase;
        }
      }
    }
  }

  Address reports() const { return base_ + reports_offset_; }

  void assert_checks() const {
    cuda::assert_checks(assertion_, reports(), std::ssize(program_.checks), stream_);
  }

  void queue(std::span<const Launch> launches, bool is_captured) {
    const size_t first = launches.data() - program_.launches.data();
    const std::span<Step> steps = std::span(steps_).subspan(first, launches.size());
    const auto queue_one = [&](size_t n) {
      observe(observer_, launches[n], [&] { steps[n].queue(stream_); });
    };
    if (is_timing() && !is_captured) {
      show_times(launches, time_each(steps.size(), stream_, queue_one));
    } else if (is_captured || observer_ != nullptr) {
      for (size_t n = 0; n < steps.size(); ++n) {
        queue_one(n);
      }
    } else {
      program_.replays->queue(context_, first, steps, stream_);
    }
  }

 private:
  std::span<Address> words_of(const Launch& launch) {
    return std::span(words_).subspan(launch.first_binding, launch.binding_count);
  }

  Pointers pointers_of(const Launch& launch) const {
    Address bits = 0;
    for (int index = launch.first_binding; index < launch.first_binding + launch.binding_count;
         ++index) {
      bits |= program_.bindings[index].value_bytes == 0 ? words_[index] : 0;
    }
    return pointers_with(bits);
  }

  const Program& program_;
  const Context& context_;
  abi::Handle stream_;
  Observer* observer_;
  int64_t reports_offset_;
  int64_t workspace_offset_;
  Address base_ = 0;
  abi::Handle assertion_ = nullptr;
  StackMemory<4096> memory_;
  /// For each binding, the address or the value that its kernel is given.
  std::pmr::vector<Address> words_{&memory_};
  std::pmr::vector<Step> steps_{&memory_};
};

std::shared_ptr<void> create_event() {
  abi::Handle event = nullptr;
  check(driver().create_event(&event, abi::kTimedEvent), "create an event");
  return {event, driver().destroy_event};
}

}  // namespace

std::vector<double> time_each(size_t count, void* stream,
                              const std::function<void(size_t)>& queue) {
  std::vector<std::shared_ptr<void>> events(count + 1);
  std::ranges::generate(events, create_event);
  for (size_t index = 0; index <= count; ++index) {
    check(driver().record_event(events[index].get(), stream), "record an event");
    if (index < count) {
      queue(index);
    }
  }
  check(driver().synchronize_stream(stream), "finish the queued kernels");
  std::vector<double> nanoseconds;
  for (size_t index = 0; index < count; ++index) {
    float milliseconds = 0;
    check(driver().elapsed_time(&milliseconds, events[index].get(), events[index + 1].get()),
          "time a kernel");
    nanoseconds.push_back(1e6 * milliseconds);
  }
  return nanoseconds;
}

void queue_launches(const Program& program, std::span<void* const> inputs,
                    std::span<void* const> outputs, std::span<CheckReport> reports,
                    const RunOptions& options) {
  const Context& context = context_of(program.device.ordinal);
  const bool is_captured = is_capturing(context, options.stream);
  if (is_captured) {
    for (const Launch& launch : program.launches) {
      keep_for_graphs(launch.code.on_gpu);
    }
  } else if (has_releases_due(context)) {
    synchronize(context);
  }
  Run run(program, context, options);
  run.bind(inputs, outputs);
  const std::shared_ptr<void> memory = allocate_for_run(run.prepare(), program.device, options);
  const CurrentContext current(context);  // only now, since a caller's allocator may change it
  run.place(memory.get());
  if (!reports.empty()) {
    check(driver().fill(run.reports(), 0, reports.size_bytes(), options.stream), "clear memory");
  }
  if (options.lender == nullptr) {
    run.queue(program.launches, is_captured);
  } else {
    run_in_parts(program, inputs.size(), *options.lender, is_timing(),
                 [&](std::span<const Launch> launches, std::span<void* const> lent) {
                   const CurrentContext again(context);
                   run.place_outputs(launches, lent);
                   run.queue(launches, is_captured);
                 });
  }
  if (!reports.empty() && (is_captured || program.replays->reduces_overhead())) {
    const CurrentContext again(context);
    run.assert_checks();
  } else if (!reports.empty()) {
    copy_bytes(reports.data(), Device::cpu(), std::bit_cast<void*>(run.reports()), program.device,
               reports.size_bytes(), options.stream);
  }
}

}  // namespace frit::runtime::cuda
