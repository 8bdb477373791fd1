#include "runtime/compile/program.h"

#include <algorithm>
#include <chrono>
#include <optional>

#include "runtime/cache/kernel_cache.h"
#include "runtime/compile/folding.h"
#include "runtime/compile/sizes.h"
#include "runtime/cuda/choices.h"
#include "runtime/cuda/dump.h"
#include "runtime/cuda/product.h"
#include "runtime/cuda/replay.h"
#include "runtime/debug/attribution.h"
#include "runtime/debug/counters.h"
#include "runtime/debug/dump.h"
#include "runtime/debug/passes.h"
#include "runtime/debug/report/report.h"
#include "runtime/mesh/mesh_program.h"
#include "runtime/support/locks.h"
#include "schedule/debug/describe.h"

namespace frit::runtime {
namespace {

std::string describe(const schedule::Schedule& schedule) {
  return describe_clusters(schedule) + describe_plan(schedule);
}

/// Whether cuBLASLt is there for each product that was left to it.
bool can_run(const codegen::Executable& executable, Device device) {
  return std::ranges::all_of(executable.launches, [&](const codegen::Launch& launch) {
    return !launch.product || cuda::has_library(cuda::context_of(device.ordinal));
  });
}

}  // namespace

Program assemble(Parts parts) {
  auto& [device, executable, code, outputs, folding, mesh, replays] = parts;
  Program program{.device = device,
                  .checks = std::move(executable.checks),
                  .outputs = std::move(outputs),
                  .sizes = {executable.sizes.begin(), executable.sizes.end()},
                  .arena_bytes = executable.arena_bytes,
                  .arena_lower_bound = executable.arena_lower_bound,
                  .slots = std::move(executable.slots),
                  .folding = std::move(folding),
                  .replays = std::move(replays),
                  .mesh = std::move(mesh)};
  program.launches.reserve(executable.launches.size());
  for (codegen::Launch& launch : executable.launches) {
    program.launches.push_back({
        .code = std::move(code[program.launches.size()]),
        .first_binding = static_cast<int>(program.bindings.size()),
        .binding_count = static_cast<int>(launch.arguments.size()),
        .tasks = launch.tasks,
        .workers = device.kind == DeviceKind::Cuda
                       ? static_cast<int>(launch.workers)
                       : static_cast<int>(std::clamp<int64_t>(launch.tasks, 1, launch.workers)),
        .threads = launch.kernel.threads,
        .product =
            launch.product ? std::make_shared<schedule::MatrixProduct>(*launch.product) : nullptr,
        .scratch = launch.scratch,
        .name = std::move(launch.kernel.name),
        .bytes = launch.bytes,
        .flops = launch.flops,
    });
    program.bindings.insert(program.bindings.end(), launch.arguments.begin(),
                            launch.arguments.end());
  }
  return program;
}

Parts compile_parts(const graph::Graph& graph, const Options& options, std::string* explanation,
                    const Interrupt& interrupt) {
  if (graph::is_mesh(options.device)) {
    return MeshProgram::parts_for(graph, options);
  }
  std::optional<ForkDelay> delay(std::in_place);
  schedule::Target target = target_for(options);
  const auto start = std::chrono::steady_clock::now();
  const Dump dump("program");
  dump.graph(graph);
  schedule::Schedule schedule = run_passes(graph, target, options.fuse, &dump);
  if (target.gpu) {
    delay.reset();
    target.gpu->measured = cuda::measure_candidates(graph, schedule, options, interrupt);
    delay.emplace();
    if (!target.gpu->measured.empty()) {
      schedule = run_passes(graph, target, options.fuse, &dump);
    }
  }
  dump.schedule(schedule);
  codegen::Executable executable = codegen::generate(schedule);
  if (!can_run(executable, options.device)) {
    target.gpu.value().has_library = false;
    schedule = run_passes(graph, target, options.fuse, &dump);
    dump.schedule(schedule);
    executable = codegen::generate(schedule);
  }
  if (explanation != nullptr) {
    *explanation = describe(schedule);
  }
  cuda::dump_program(graph, options, executable, target);
  if (is_checking()) {
    executable.slots = codegen::measure_slots(schedule);
  }
  delay.reset();
  std::vector<MachineCode> code = load_kernels(executable.launches, target, interrupt);
  counters.compile_nanoseconds +=
      std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
  attribute(schedule, executable.launches, code);
  if (is_debugging(Topic::Report)) {
    report::add_program(schedule, executable.launches, code);
  }
  for (codegen::Launch& launch : executable.launches) {
    launch.kernel = {.name = std::move(launch.kernel.name), .threads = launch.kernel.threads};
  }
  std::vector<ProgramOutput> outputs;
  for (const graph::Output& output : graph.outputs) {
    const graph::Instruction& value = graph[output.instruction];
    outputs.push_back({value.dtype, value.shape, executable.donors[outputs.size()]});
  }
  Parts parts{options.device, std::move(executable), std::move(code), std::move(outputs)};
  parts.folding = Folding::take_from(parts, graph);
  parts.replays = target.gpu ? std::make_shared<cuda::Replays>(options.reduces_overhead) : nullptr;
  return parts;
}

Program build_program(const graph::Graph& graph, const Options& options, std::string* explanation,
                      const Interrupt& interrupt) {
  if (graph::is_symbolic(graph)) {
    return {.device = options.device,
            .symbolic = build_symbolic(graph, options, explanation, interrupt)};
  }
  Program program = assemble(compile_parts(graph, options, explanation, interrupt));
  program.statement = graph::spans_processes(options.device) ? statement_of(graph, {}) : "";
  return program;
}

std::string explain(const graph::Graph& graph, const Options& options) {
  const ForkDelay delay;
  return describe(run_passes(graph, target_for(options), options.fuse));
}

}  // namespace frit::runtime
