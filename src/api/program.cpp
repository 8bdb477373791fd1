#include "frit/program.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_map>

#include "api/handle.h"
#include "graph/build.h"
#include "graph/fail.h"
#include "graph/shape.h"
#include "runtime/run.h"
#include "runtime/stack_memory.h"
#include "runtime/trace.h"

namespace frit {
namespace {

using graph::NodeRef;

/// The bytes that a strided tensor reaches, from its first element.
struct Extent {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t bytes() const { return end - begin; }
};

Extent extent_of(const graph::Primitive& value, const Strides& strides) {
  const graph::Reach reach = graph::reach_of(value.shape, strides);
  const int64_t size = size_of(value.dtype);
  if (reach.begin < -graph::kMaxBytes / size || reach.end > graph::kMaxBytes / size) {
    fail("Program: the strides [{}] of shape {} overflow the limit of 2^57 bytes",
         fmt::join(strides, ", "), value.shape);
  }
  return {reach.begin * size, reach.end * size};
}

bool overlaps(const void* a, const Extent& a_extent, const void* b, const Extent& b_extent) {
  const auto distance = reinterpret_cast<intptr_t>(b) - reinterpret_cast<intptr_t>(a);
  return std::max(a_extent.begin, distance + b_extent.begin) <
         std::min(a_extent.end, distance + b_extent.end);
}

Strides checked_strides(std::string_view role, size_t index, const Shape& shape,
                        const std::optional<Strides>& given, bool is_written) {
  if (!given) {
    return graph::row_major_strides(shape);
  }
  if (given->size() != shape.size()) {
    fail("Program: {} {} of shape {} needs {} strides, not [{}]", role, index, shape, shape.size(),
         fmt::join(*given, ", "));
  }
  if (is_written && !graph::is_non_overlapping(shape, *given)) {
    fail("Program: {} {} of shape {} is written, so its strides [{}] must keep its elements apart",
         role, index, shape, fmt::join(*given, ", "));
  }
  return *given;
}

std::vector<NodeRef> placeholders_of(const ProgramSpec& spec) {
  std::vector<NodeRef> placeholders;
  std::unordered_map<const graph::Node*, size_t> seen;
  for (const ProgramSpec::Input& input : spec.inputs) {
    NodeRef node = api::node_of(input.placeholder);
    if (node->op != graph::Op::Buffer || !node->is_traced()) {
      fail("Program: input {} is not a placeholder: make it with placeholder(shape, dtype)",
           placeholders.size());
    }
    if (const auto [first, is_new] = seen.emplace(node.get(), placeholders.size()); !is_new) {
      fail("Program: inputs {} and {} are the same placeholder: list it once", first->second,
           placeholders.size());
    }
    placeholders.push_back(std::move(node));
  }
  return placeholders;
}

/// The input that each store overwrites.
std::vector<size_t> targets_of(const ProgramSpec& spec, const std::vector<NodeRef>& placeholders) {
  std::vector<size_t> targets;
  for (const ProgramSpec::Store& store : spec.stores) {
    const auto found =
        std::ranges::find(placeholders, &api::peek(store.placeholder), &NodeRef::get);
    if (found == placeholders.end()) {
      fail("Program: store {} does not overwrite an input: list its placeholder among the inputs",
           targets.size());
    }
    const size_t input = found - placeholders.begin();
    if (std::ranges::count(targets, input) != 0) {
      fail("Program: input {} is stored to twice: store only its last value", input);
    }
    targets.push_back(input);
  }
  return targets;
}

std::vector<NodeRef> roots_of(const ProgramSpec& spec) {
  std::vector<NodeRef> roots;
  roots.reserve(spec.outputs.size() + spec.stores.size());
  for (const ProgramSpec::Output& output : spec.outputs) {
    roots.push_back(api::node_of(output.value));
  }
  for (const ProgramSpec::Store& store : spec.stores) {
    roots.push_back(graph::store(api::node_of(store.placeholder), api::node_of(store.value)));
  }
  return roots;
}

void check_addresses(std::string_view role, std::span<void* const> addresses,
                     std::span<const Extent> extents) {
  if (addresses.size() != extents.size()) {
    fail("Program::run: the program has {} {}s, and was given {}", extents.size(), role,
         addresses.size());
  }
  for (size_t index = 0; index < addresses.size(); ++index) {
    if (addresses[index] == nullptr && extents[index].bytes() != 0) {
      fail("Program::run: {} {} is null: give the address of its first element", role, index);
    }
  }
}

}  // namespace

struct Program::State {
  explicit State(const ProgramSpec& spec) {
    const std::vector<NodeRef> placeholders = placeholders_of(spec);
    targets = targets_of(spec, placeholders);
    trace = runtime::make_trace("Program", placeholders, roots_of(spec));
    graph::Graph graph = std::move(trace.graph);
    for (size_t index = 0; index < placeholders.size(); ++index) {
      Strides& strides = graph.inputs[index].strides;
      strides = checked_strides("input", index, placeholders[index]->shape,
                                spec.inputs[index].strides, is_target(index));
      input_extents.push_back(extent_of(*placeholders[index], strides));
    }
    for (const NodeRef& bound : trace.bound) {
      input_extents.push_back(extent_of(*bound, graph.inputs[input_extents.size()].strides));
    }
    for (size_t index = 0; index < spec.outputs.size(); ++index) {
      auto& [instruction, strides] = graph.outputs[index];
      const graph::Instruction& value = graph[instruction];
      strides = checked_strides("output", index, value.shape, spec.outputs[index].strides, true);
      output_extents.push_back(extent_of(value, strides));
    }
    program = runtime::build_program(graph, runtime::current_options(), &explanation);
  }

  bool is_target(size_t input) const { return std::ranges::count(targets, input) != 0; }

  /// Kernels take different inputs to be different memory. So an input that a store would change
  /// through another name is read from a copy, and the copies are returned.
  std::vector<std::shared_ptr<void>> copy_aside(std::span<void*> inputs) const {
    std::vector<std::shared_ptr<void>> copies;
    for (const size_t target : targets) {
      for (size_t input = 0; input < inputs.size(); ++input) {
        const Extent& extent = input_extents[input];
        if (input == target ||
            !overlaps(inputs[input], extent, inputs[target], input_extents[target])) {
          continue;
        }
        if (!is_target(input)) {
          copies.push_back(runtime::move_to_copy(inputs[input], extent.begin, extent.end));
        } else if (inputs[input] == inputs[target]) {  // two that merely interleave are fine
          fail("Program::run: inputs {} and {} are both stored to, so they cannot share memory",
               target, input);
        }
      }
    }
    return copies;
  }

  runtime::Trace trace;
  runtime::Program program;
  std::string explanation;
  std::vector<size_t> targets;
  /// The placeholders, and then the bound inputs.
  std::vector<Extent> input_extents;
  std::vector<Extent> output_extents;
};

Tensor placeholder(const Shape& shape, DType dtype, Device device) {
  return api::wrap(graph::placeholder(dtype, shape, device));
}

Program::Program(const ProgramSpec& spec) : state_(std::make_shared<const State>(spec)) {}

void Program::run(std::span<void* const> inputs, std::span<void* const> outputs,
                  const RunOptions& options) const {
  const std::vector<void*>& bound = state_->trace.bound_addresses;
  const std::span<const Extent> extents = state_->input_extents;
  check_addresses("input", inputs, extents.first(extents.size() - bound.size()));
  check_addresses("output", outputs, state_->output_extents);
  runtime::StackMemory<1024> memory;
  std::pmr::vector<void*> addresses(extents.size(), &memory);
  std::ranges::copy(bound, std::ranges::copy(inputs, addresses.begin()).out);
  const auto copies = state_->copy_aside(addresses);
  runtime::throw_first(runtime::run(state_->program, addresses, outputs, options.allocator));
}

int64_t Program::arena_bytes() const { return state_->program.arena_bytes; }

std::string Program::explain() const { return state_->explanation; }

}  // namespace frit
