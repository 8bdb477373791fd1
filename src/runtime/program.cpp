#include "runtime/program.h"

#include <algorithm>
#include <chrono>

#include "runtime/counters.h"
#include "runtime/dump.h"
#include "runtime/kernel_cache.h"

namespace frit::runtime {
namespace {

std::string describe(const schedule::Schedule& schedule) {
  return describe_clusters(schedule) + describe_plan(schedule);
}

Program assemble(const graph::Graph& graph, codegen::Executable executable,
                 std::vector<MachineCode> code) {
  Program program{.checks = std::move(executable.checks),
                  .arena_bytes = executable.arena_bytes,
                  .arena_lower_bound = executable.arena_lower_bound};
  for (codegen::Launch& launch : executable.launches) {
    program.steps.push_back({
        .code = std::move(code[program.steps.size()]),
        .first_binding = static_cast<int>(program.bindings.size()),
        .tasks = launch.tasks,
        .workers = static_cast<int>(std::clamp<int64_t>(launch.tasks, 1, launch.workers)),
        .scratch = launch.scratch,
        .name = std::move(launch.kernel.name),
        .bytes = launch.bytes,
        .flops = launch.flops,
    });
    program.bindings.insert(program.bindings.end(), launch.arguments.begin(),
                            launch.arguments.end());
  }
  for (const graph::Output& output : graph.outputs) {
    const graph::Instruction& value = graph[output.instruction];
    program.outputs.push_back(
        {value.dtype, value.shape, executable.donors[program.outputs.size()]});
  }
  return program;
}

}  // namespace

Program build_program(const graph::Graph& graph, const Options& options, std::string* explanation) {
  const schedule::Target target = target_for(options);
  const auto start = std::chrono::steady_clock::now();
  const Dump dump("program");
  dump.graph(graph);
  const schedule::Schedule schedule = schedule::make_schedule(graph, target, options.fuse);
  dump.schedule(schedule);
  if (explanation != nullptr) {
    *explanation = describe(schedule);
  }
  codegen::Executable executable = codegen::generate(schedule);
  std::vector<MachineCode> code = load_kernels(executable.launches, target);
  counters.compile_nanoseconds +=
      std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
  return assemble(graph, std::move(executable), std::move(code));
}

std::string explain(const graph::Graph& graph, const Options& options) {
  return describe(schedule::make_schedule(graph, target_for(options), options.fuse));
}

}  // namespace frit::runtime
