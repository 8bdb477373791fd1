#include "frit/program.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_map>

#include "api/tensor/handle.h"
#include "graph/ir/build.h"
#include "graph/ir/fail.h"
#include "graph/ir/shape.h"
#include "graph/symbolic/evaluator.h"
#include "graph/symbolic/shape_guards.h"
#include "runtime/compile/folding.h"
#include "runtime/compile/sizes.h"
#include "runtime/compile/trace.h"
#include "runtime/cuda/context.h"
#include "runtime/cuda/memory.h"
#include "runtime/exec/run.h"
#include "runtime/memory/memory.h"
#include "runtime/memory/stack_memory.h"

namespace frit {
namespace {

using graph::NodeRef;

/// The bytes that a strided tensor reaches, from its first element.
struct Extent {
  int64_t begin = 0;
  int64_t end = 0;
  /// What the address of its first element must be a multiple of.
  int64_t alignment = 1;

  int64_t bytes() const { return end - begin; }
};

/// An input or an output, as it lies in the caller's memory.
struct Strided {
  std::string_view role;
  size_t index = 0;
  DType dtype = DType::Float32;
  Device device;
  Shape shape;
  SymbolicStrides strides;
  bool is_written = false;
};

/// Takes the values of its extents, followed by those of its strides.
Extent extent_of(const Strided& tensor, std::span<const int64_t> numbers) {
  const Shape shape(numbers.begin(), numbers.begin() + tensor.shape.rank());
  const Strides strides(numbers.begin() + tensor.shape.rank(), numbers.end());
  if (tensor.is_written && !graph::is_non_overlapping(shape, strides)) {
    fail("Program: {} {} of shape {} is written, so its strides [{}] must keep its elements apart",
         tensor.role, tensor.index, shape, fmt::join(strides, ", "));
  }
  const graph::Reach reach = graph::reach_of(shape, strides);
  const int64_t size = size_of(tensor.dtype);
  if (reach.begin < -graph::kMaxBytes / size || reach.end > graph::kMaxBytes / size) {
    fail("Program: the strides [{}] of shape {} overflow the limit of 2^57 bytes",
         fmt::join(strides, ", "), shape);
  }
  return {reach.begin * size, reach.end * size, tensor.device.kind == DeviceKind::Cpu ? 1 : size};
}

/// The extents of some tensors. Those that hold no symbol are found, and checked, only once.
class Extents {
 public:
  Extents() = default;
  Extents(const std::vector<Strided>& tensors, std::span<const Dim> symbols) {
    std::vector<Dim> dims;
    for (const Strided& tensor : tensors) {
      Shape own = tensor.shape;
      own.insert(own.end(), tensor.strides.begin(), tensor.strides.end());
      if (graph::is_constant(own)) {
        fixed_.push_back(extent_of(tensor, Strides(own.begin(), own.end())));
      } else {
        symbolic_.emplace_back(fixed_.size(), tensor);
        fixed_.emplace_back();
        dims.insert(dims.end(), own.begin(), own.end());
      }
    }
    evaluator_ = graph::SizeEvaluator(symbols, dims);
  }

  /// The result may lie in `room`.
  std::span<const Extent> at(std::span<const int64_t> sizes, std::vector<Extent>& room) const {
    if (symbolic_.empty()) {
      return fixed_;
    }
    room = fixed_;
    const std::vector<int64_t> numbers = evaluator_(sizes);
    size_t first = 0;
    for (const auto& [place, tensor] : symbolic_) {
      room[place] = extent_of(tensor, std::span(numbers).subspan(first, 2 * tensor.shape.size()));
      first += 2 * tensor.shape.size();
    }
    return room;
  }

 private:
  std::vector<Extent> fixed_;
  std::vector<std::pair<size_t, Strided>> symbolic_;
  graph::SizeEvaluator evaluator_;
};

/// The addresses that the stores of one run may write.
class WrittenRanges {
 public:
  WrittenRanges(std::span<const size_t> targets, std::span<void* const> inputs,
                std::span<const Extent> extents) {
    ranges_.reserve(targets.size());
    for (const size_t input : targets) {
      if (extents[input].bytes() != 0) {
        ranges_.push_back(range_of(input, inputs[input], extents[input]));
      }
    }
    // Two that merely interleave are fine.
    std::ranges::sort(ranges_, {}, &Range::first_element);
    const auto same = std::ranges::adjacent_find(ranges_, {}, &Range::first_element);
    if (same != ranges_.end()) {
      fail("Program::run: inputs {} and {} are both stored to, so they cannot share memory",
           std::min(same[0].input, same[1].input), std::max(same[0].input, same[1].input));
    }
    std::ranges::sort(ranges_, {}, &Range::begin);
    for (size_t place = 1; place < ranges_.size(); ++place) {
      ranges_[place].end = std::max(ranges_[place].end, ranges_[place - 1].end);
    }
  }

  bool overlap(const void* address, const Extent& extent) const {
    const Range read = range_of(0, address, extent);
    const auto later = std::ranges::lower_bound(ranges_, read.end, {}, &Range::begin);
    return extent.bytes() != 0 && later != ranges_.begin() && read.begin < later[-1].end;
  }

 private:
  struct Range {
    size_t input;
    intptr_t first_element;
    intptr_t begin;
    intptr_t end;
  };

  static Range range_of(size_t input, const void* address, const Extent& extent) {
    const auto first = reinterpret_cast<intptr_t>(address);
    return {input, first, first + extent.begin, first + extent.end};
  }

  runtime::StackMemory<1024> memory_;
  /// In order of their beginnings. Each is stretched to end no sooner than those before it.
  std::pmr::vector<Range> ranges_{&memory_};
};

/// `strides` are row-major, and become those that are given.
Strided strided(std::string_view role, size_t index, const graph::Primitive& value,
                SymbolicStrides& strides, const std::optional<SymbolicStrides>& given,
                bool is_written) {
  if (given && given->size() != value.shape.size()) {
    fail("Program: {} {} of shape {} needs {} strides, not {}", role, index, value.shape,
         value.shape.size(), *given);
  }
  strides = given.value_or(strides);
  return {role, index, value.dtype, value.device, value.shape, strides, is_written};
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

/// The inputs that stores overwrite, in ascending order.
std::vector<size_t> targets_of(const ProgramSpec& spec, const std::vector<NodeRef>& placeholders) {
  std::unordered_map<const graph::Node*, size_t> input_of;
  for (const NodeRef& placeholder : placeholders) {
    input_of.emplace(placeholder.get(), input_of.size());
  }
  std::vector<size_t> targets;
  for (const ProgramSpec::Store& store : spec.stores) {
    const auto found = input_of.find(&api::peek(store.placeholder));
    if (found == input_of.end()) {
      fail("Program: store {} does not overwrite an input: list its placeholder among the inputs",
           targets.size());
    }
    targets.push_back(found->second);
  }
  std::ranges::sort(targets);
  if (const auto twice = std::ranges::adjacent_find(targets); twice != targets.end()) {
    fail("Program: input {} is stored to twice: store only its last value", *twice);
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

void check_address(std::string_view role, size_t index, void* address, const Extent& extent) {
  if (address == nullptr && extent.bytes() != 0) {
    fail("Program::run: {} {} is null: give the address of its first element", role, index);
  }
  if ((reinterpret_cast<uintptr_t>(address) & (extent.alignment - 1)) != 0) {
    fail("Program::run: a GPU needs {} {} to be aligned to its elements of {} bytes", role, index,
         extent.alignment);
  }
}

void check_addresses(std::string_view role, std::span<void* const> addresses,
                     std::span<const Extent> extents) {
  if (addresses.size() != extents.size()) {
    fail("Program::run: the program has {} {}s, and was given {}", extents.size(), role,
         addresses.size());
  }
  for (size_t index = 0; index < addresses.size(); ++index) {
    check_address(role, index, addresses[index], extents[index]);
  }
}

/// Stands between the runtime and a caller's lender, which knows nothing of the bound inputs.
class CheckedLender : public Lender {
 public:
  CheckedLender(Lender& callers, size_t inputs, std::span<const Extent> outputs)
      : callers_(callers), inputs_(inputs), outputs_(outputs) {}

  void* lend_output(size_t output) override {
    void* address = callers_.lend_output(output);
    check_address("output", output, address, outputs_[output]);
    return address;
  }
  void take_back_input(size_t input) override {
    if (input < inputs_) {
      callers_.take_back_input(input);
    }
  }

 private:
  Lender& callers_;
  size_t inputs_;
  std::span<const Extent> outputs_;
};

/// Runs on the caller's streams read what the default stream wrote, and may outlast the program.
std::shared_ptr<void> share_with_streams(const runtime::Trace& trace) {
  if (trace.device.kind != DeviceKind::Cuda ||
      std::ranges::all_of(trace.bound, &graph::Node::is_host_scalar)) {
    return nullptr;
  }
  std::vector<std::shared_ptr<void>> held;
  for (const NodeRef& node : trace.bound) {
    // Borrowed memory waits for the GPU by itself, and its owner is told at once.
    if (!node->is_host_scalar() && !node->buffer()->is_borrowed) {
      held.push_back(node->buffer()->storage);
    }
  }
  return runtime::cuda::share_with_streams(std::move(held), trace.device.ordinal);
}

}  // namespace

struct Program::State {
  explicit State(const ProgramSpec& spec) {
    const std::vector<NodeRef> placeholders = placeholders_of(spec);
    targets = targets_of(spec, placeholders);
    trace = runtime::make_trace("Program", placeholders, roots_of(spec));
    if (trace.device.kind == DeviceKind::Mesh) {
      fail("Program: it runs on plain pointers, so not on {}: use compile", trace.device);
    }
    graph::Graph graph = std::move(trace.graph);
    graph.symbols = spec.sizes;
    graph::check_symbols(graph.symbols);
    std::vector<Strided> tensors;
    for (size_t index = 0; index < graph.inputs.size(); ++index) {
      if (graph.inputs[index].by_value && is_target(index)) {
        fail("Program: a GPU cannot store to input {}, a CPU scalar: put it on {}", index,
             trace.device);
      }
      const bool is_bound = index >= placeholders.size();
      if (!is_bound && spec.inputs[index].is_constant) {
        if (is_target(index)) {
          fail("Program: input {} is stored to, so it cannot be constant", index);
        }
        graph.inputs[index].identity = runtime::new_identity();
      }
      tensors.push_back(
          strided("input", index,
                  is_bound ? *trace.bound[index - placeholders.size()] : *placeholders[index],
                  graph.inputs[index].strides, is_bound ? std::nullopt : spec.inputs[index].strides,
                  is_target(index)));
    }
    for (size_t index = 0; index < spec.outputs.size(); ++index) {
      auto& [instruction, strides] = graph.outputs[index];
      tensors.push_back(
          strided("output", index, graph[instruction], strides, spec.outputs[index].strides, true));
    }
    input_count = graph.inputs.size();
    extents = Extents(tensors, graph.symbols);
    runtime::Options options = runtime::current_options(trace.device);
    options.is_deterministic = spec.is_deterministic.value_or(options.is_deterministic);
    options.allows_tf32 = spec.allows_tf32.value_or(options.allows_tf32);
    options.reduces_overhead = spec.reduces_overhead.value_or(options.reduces_overhead);
    options.stream = spec.stream;
    options.threads = runtime::checked_threads("Program", spec.threads.value_or(options.threads));
    program = runtime::build_program(graph, options, &explanation, spec.interrupt);
    bound_on_gpu = share_with_streams(trace);
  }

  bool is_target(size_t input) const { return std::ranges::binary_search(targets, input); }

  /// Kernels take different inputs to be different memory. So an input that a store would change
  /// through another name is read from a copy, and the copies are returned.
  std::vector<std::shared_ptr<void>> copy_aside(std::span<void*> inputs,
                                                std::span<const Extent> input_extents,
                                                const RunOptions& options) const {
    std::vector<std::shared_ptr<void>> copies;
    if (targets.empty()) {
      return copies;
    }
    const WrittenRanges written(targets, inputs, input_extents);
    for (size_t input = 0; input < inputs.size(); ++input) {
      const Extent& extent = input_extents[input];
      if (!is_target(input) && written.overlap(inputs[input], extent)) {
        copies.push_back(
            runtime::move_to_copy(inputs[input], extent.begin, extent.end, trace.device, options));
      }
    }
    return copies;
  }

  runtime::Trace trace;
  std::shared_ptr<void> bound_on_gpu;
  runtime::Program program;
  std::string explanation;
  std::vector<size_t> targets;
  /// The placeholders and the bound inputs.
  size_t input_count = 0;
  /// Of those, and then of the outputs.
  Extents extents;
};

Tensor placeholder(const Shape& shape, DType dtype, Device device) {
  return api::wrap(graph::placeholder(dtype, shape, device));
}

Program::Program(const ProgramSpec& spec) : state_(std::make_shared<const State>(spec)) {}

void Program::run(std::span<void* const> inputs, std::span<void* const> outputs,
                  const RunOptions& options) const {
  const runtime::SizedProgram program(state_->program, options.sizes);
  const std::vector<void*>& bound = state_->trace.bound_addresses;
  std::vector<Extent> room;
  const std::span<const Extent> extents = state_->extents.at(options.sizes, room);
  check_addresses("input", inputs, extents.first(state_->input_count - bound.size()));
  const std::span<const Extent> of_outputs = extents.subspan(state_->input_count);
  RunOptions checked = options;
  std::optional<CheckedLender> lender;
  if (options.lender == nullptr) {
    check_addresses("output", outputs, of_outputs);
  } else if (outputs.empty()) {
    checked.lender = &lender.emplace(*options.lender, inputs.size(), of_outputs);
  } else {
    fail("Program::run: the lender gives the outputs, so give none yourself");
  }
  runtime::StackMemory<1024> memory;
  std::pmr::vector<void*> addresses(state_->input_count, &memory);
  std::ranges::copy(bound, std::ranges::copy(inputs, addresses.begin()).out);
  if (state_->bound_on_gpu &&
      runtime::cuda::is_capturing(runtime::cuda::context_of(device().ordinal), options.stream)) {
    runtime::cuda::keep_for_graphs(state_);
  }
  const auto copies = state_->copy_aside(addresses, extents, options);
  runtime::throw_first(runtime::run(*program, addresses, outputs, checked));
}

Device Program::device() const { return state_->trace.device; }

int64_t Program::arena_bytes() const { return arena_bytes({}); }

int64_t Program::arena_bytes(std::span<const int64_t> sizes) const {
  return runtime::SizedProgram(state_->program, sizes)->arena_bytes;
}

std::string Program::explain() const { return state_->explanation; }

}  // namespace frit
