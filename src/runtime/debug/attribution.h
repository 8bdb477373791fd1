/// What timing and profilers say of a kernel: whose line it is, and how much work it does.
#pragma once

#include <span>

#include "frit/program.h"
#include "runtime/compile/program.h"
#include "schedule/schedule.h"

namespace frit::runtime {

/// Of a kernel that the cost model could only sample. Each element of an operand counts once.
struct SymbolicWork {
  Dim bytes;
  Dim flops;
};

/// Gives the `code` of each launch its origin, and while timing its symbolic work.
void attribute(const schedule::Schedule& schedule, std::span<const codegen::Launch> launches,
               std::span<MachineCode> code);

/// Sets the bytes and FLOPs of the launches that have symbolic work.
void evaluate_work(Parts& parts, std::span<const Dim> symbols, std::span<const int64_t> values);

/// Tells an observer of a launch as it starts and, unless that throws, as it ends.
template <typename Run>
void observe(Observer* observer, const Launch& launch, const Run& run) {
  if (observer != nullptr) {
    const graph::OriginRef& origin = launch.code.origin;
    observer->begin_kernel(launch.name, origin ? origin->source : std::string_view());
  }
  run();
  if (observer != nullptr) {
    observer->end_kernel();
  }
}

}  // namespace frit::runtime
