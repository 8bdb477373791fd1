#include "runtime/cuda/dump.h"

#include "graph/ir/fail.h"
#include "graph/symbolic/symbolic.h"
#include "runtime/cache/lru_cache.h"
#include "runtime/cuda/compiler.h"
#include "runtime/cuda/kernel.h"
#include "runtime/cuda/product.h"
#include "runtime/debug/dump.h"
#include "runtime/exec/threads.h"
#include "runtime/support/locks.h"

namespace frit::runtime::cuda {
namespace {

constexpr size_t kMostRemembered = 4096;
constexpr size_t kMostKeyBytes = 128 << 20;

struct Source {
  Dump dump;
  std::string heading;
  std::string text;
  std::string ptx = {};
};

bool is_new(const std::string& text, int architecture) {
  static auto* const seen = new LruCache<bool>(kMostRemembered, kMostKeyBytes);
  const std::string key = std::to_string(architecture) + text;
  const auto lock = acquire(Lock::Kernels);
  const bool was_seen = seen->find(key);
  seen->insert(key, true);
  return !was_seen;
}

std::string_view home_of_scratch(const Dim& arena_offset) {
  if (arena_offset == schedule::kAbsent) {
    return "dynamic shared memory";
  }
  return graph::provably_at_most(0, arena_offset) ? "the arena"
                                                  : "dynamic shared memory, or else the arena";
}

std::string heading_of(const codegen::Launch& launch, int architecture) {
  return as_comment(launch.kernel.name) +
         as_comment(launch.product
                        ? "cuBLASLt: " + describe(*launch.product)
                        : fmt::format("sm_{}: {} blocks of {} threads, each with {} bytes of {}",
                                      architecture, launch.workers, launch.kernel.threads,
                                      launch.scratch.bytes,
                                      home_of_scratch(launch.scratch.arena_offset)));
}

/// A GPU's program would get these as parameters, since new 0-d tensors stay on the host.
void pass_scalars_by_value(graph::Graph& graph) {
  for (const graph::Instruction& instruction : graph.instructions) {
    if (instruction.op == graph::Op::Buffer && instruction.shape.empty()) {
      graph.inputs[instruction.attributes.bits] = {.by_value = true};
    } else if (instruction.op == graph::Op::Store) {
      graph.inputs[graph[instruction.operands[0]].attributes.bits].by_value = false;
    }
  }
}

void dump_launches(const codegen::Executable& executable, const schedule::Target& target) {
  const int architecture = target.gpu->architecture;
  std::vector<Source> sources;
  for (const codegen::Launch& launch : executable.launches) {
    std::string text =
        launch.product ? "" : codegen::cuda::emit_cuda(launch.kernel, usual_pointers(launch));
    if (is_new(launch.product ? describe(*launch.product) : text, architecture)) {
      sources.push_back(
          {Dump(launch.kernel.name), heading_of(launch, architecture), std::move(text)});
    }
  }
  for (const Source& source : sources) {
    if (is_debugging(Topic::Cuda)) {
      source.dump.write("cu", source.heading + source.text);
    }
  }
  if (!is_debugging(Topic::Ptx)) {
    return;
  }
  for_each_index(sources.size(), target.threads, [&](size_t index) {
    Source& source = sources[index];
    source.ptx = source.text.empty() ? "" : compile_to_ptx(source.text, architecture);
  });
  for (const Source& source : sources) {
    source.dump.write("ptx", source.heading + source.ptx);
  }
}

void dump_as_if_on_gpu(const graph::Graph& graph, const Options& options) {
  schedule::Target target{.gpu = gpu_for_dumps(), .threads = options.threads};
  target.gpu.value().allows_tf32 = options.allows_tf32;
  graph::Graph on_gpu = graph;
  pass_scalars_by_value(on_gpu);
  try {
    dump_launches(codegen::generate(schedule::make_schedule(on_gpu, target, options.fuse)), target);
  } catch (const Error& error) {
    if (is_named(Topic::Cuda) || is_named(Topic::Ptx)) {
      throw;
    }
    log(fmt::format("a GPU's dump is left out, after \"{}\"", error.what()));
  }
}

}  // namespace

void dump_program(const graph::Graph& graph, const Options& options,
                  const codegen::Executable& executable, const schedule::Target& target) {
  if (is_debugging(Topic::Cuda) || is_debugging(Topic::Ptx)) {
    target.gpu ? dump_launches(executable, target) : dump_as_if_on_gpu(graph, options);
  }
}

}  // namespace frit::runtime::cuda
