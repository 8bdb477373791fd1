#include "fuzz/graphs/small_machine.h"

#include <algorithm>
#include <map>

#include "codegen/executable.h"
#include "graph/ir/build.h"
#include "graph/ir/fail.h"
#include "graph/ir/shape.h"
#include "runtime/cache/kernel_cache.h"
#include "runtime/support/settings.h"
#include "schedule/debug/verify.h"
#include "support/dice.h"
#include "support/listing.h"

namespace frit::test {
namespace {

using codegen::Binding;
using graph::Node;
using graph::NodeRef;

HostArray raw_memory(int64_t bytes) { return {DType::UInt8, {bytes}, {1}, Alignment::AgainstEnd}; }

void run_tasks(const codegen::Launch& launch, codegen::KernelFunction kernel,
               const std::vector<void*>& arguments) {
  const HostArray scratch = raw_memory(launch.scratch.bytes);
  const std::vector<int> tasks = graph::first_axes(static_cast<int>(launch.tasks));
  for (const int task : Dice(tasks.size()).shuffled(tasks)) {
    std::fill_n(scratch.data(), launch.scratch.bytes, std::byte{0xff});
    kernel(arguments.data(), scratch.data(), task, task + 1);
  }
}

void execute(const codegen::Executable& executable, const schedule::Target& target,
             std::vector<HostArray> inputs, const std::vector<HostArray>& outputs) {
  const std::vector<runtime::MachineCode> code =
      runtime::load_kernels(executable.launches, target, {});
  const HostArray arena = raw_memory(executable.arena_bytes);
  codegen::CheckReport report;
  for (size_t place = 0; place < code.size(); ++place) {
    if (const int64_t bytes = executable.launches[place].folded_bytes) {
      inputs.push_back(raw_memory(bytes));
    }
    std::vector<void*> arguments;
    for (const auto& [space, index, byte_offset, value_bytes, slot] :
         executable.launches[place].arguments) {
      const HostArray& array = space == Binding::Space::Input    ? inputs[index]
                               : space == Binding::Space::Output ? outputs[index]
                                                                 : arena;
      void* address = array.data() + byte_offset;
      arguments.push_back(space == Binding::Space::Check ? &report : address);
    }
    run_tasks(executable.launches[place], code[place].function, arguments);
  }
  if (report.failed != 0) {
    throw IndexError(fmt::format("a kernel reports the index {}", report.index));
  }
}

/// The second cache holds from a sixteenth of the largest value to all of it.
schedule::Target small_target(const graph::Graph& graph) {
  int64_t largest = 0;
  for (const graph::Instruction& instruction : graph.instructions) {
    largest = std::max<int64_t>(largest, instruction.shape.numel() * size_of(instruction.dtype));
  }
  schedule::Target target = runtime::target_for(runtime::current_options());
  target.l2_bytes = std::max<int64_t>(largest >> (largest / 8 % 5), 2048);
  target.l1_bytes = std::clamp<int64_t>(target.l2_bytes / 8, 1024, 8192);
  return target;
}

}  // namespace

std::vector<NodeRef> run_on_small_machine(const Case& test) {
  std::vector<NodeRef> roots;
  roots.reserve(test.results.size());
  for (const auto& [value, striding, destination] : test.results) {
    roots.push_back(destination ? graph::store(destination, value) : value);
  }
  graph::Graph graph = graph_of(roots);
  std::vector<HostArray> inputs;
  std::map<const Node*, size_t> places;
  for (const Node* node : nodes_under(roots)) {
    if (node->op == graph::Op::Buffer) {
      const auto& [placeholder, memory, donated, is_constant] = test.input_of(*node);
      graph.inputs[inputs.size()] = {.strides = memory->buffer()->strides,
                                     .donated = donated,
                                     .identity = is_constant ? std::ssize(inputs) + 1 : 0};
      places[node] = inputs.size();
      inputs.push_back(writable_copy(*memory));
      const auto is_stored = [&](const auto& result) { return result.destination.get() == node; };
      if (!donated && std::ranges::none_of(test.results, is_stored)) {
        inputs.back().freeze();
      }
    }
  }
  std::vector<HostArray> outputs;
  for (const auto& [value, striding, destination] : test.results) {
    if (!destination) {
      graph.outputs[outputs.size()].strides = strides_for(value->shape, striding);
      outputs.push_back(array_of(*value, striding));
    }
  }

  const schedule::Target target = small_target(graph);
  const codegen::Executable executable =
      codegen::generate(schedule::make_schedule(graph, target, test.fusion, schedule::verify));
  std::vector<NodeRef> results;
  size_t output = 0;
  for (const auto& [value, striding, destination] : test.results) {
    if (destination) {
      results.push_back(inputs[places[destination.get()]].node());
      continue;
    }
    if (const int donor = executable.donors[output]; donor != schedule::kAbsent) {
      outputs[output] = inputs[donor];
    }
    graph::Buffer buffer = *outputs[output].node()->buffer();
    const SymbolicStrides& strides = graph.outputs[output++].strides;
    buffer.strides.assign(strides.begin(), strides.end());
    results.push_back(Node::make(value->dtype, value->shape, std::move(buffer)));
  }
  execute(executable, target, inputs, outputs);
  return results;
}

}  // namespace frit::test
