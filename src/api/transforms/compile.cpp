#include "frit/compile.h"

#include <algorithm>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "api/ops/generator.h"
#include "api/tensor/access.h"
#include "api/tensor/handle.h"
#include "api/transforms/constant_arguments.h"
#include "api/transforms/dynamic_axes.h"
#include "api/transforms/gradient.h"
#include "api/transforms/size_arguments.h"
#include "api/transforms/stride_pattern.h"
#include "graph/ir/build.h"
#include "graph/ir/fail.h"
#include "graph/symbolic/evaluator.h"
#include "runtime/cache/key.h"
#include "runtime/cache/lru_cache.h"
#include "runtime/compile/sizes.h"
#include "runtime/compile/trace.h"
#include "runtime/exec/run.h"
#include "runtime/support/locks.h"

namespace frit::detail {
namespace {

using graph::Node;
using graph::NodeRef;

/// For one function. A program that calls it with ever new shapes must not grow without end.
constexpr size_t kMostEntries = 1024;
constexpr size_t kMostKeyBytes = 32 << 20;

/// What a function does with arguments of some shapes and dtypes. The inputs of its graph are the
/// arguments, the random generator's key and counter, and what it captured.
struct Recording {
  runtime::Trace trace;
  /// For each result, its place among the arguments followed by the graph's outputs.
  std::vector<size_t> results;
  Structure result_structure;
  /// The Dims among the results, if there are any.
  std::optional<graph::SizeEvaluator> result_sizes;
  /// An argument that is returned as it is needs no copy, and cannot be overwritten.
  std::vector<bool> is_returned;
  /// How many random numbers a call draws, if it draws any.
  std::optional<graph::SizeEvaluator> random_numbers;
  api::InequalityGuards guards;
};

/// A recording, compiled for its arguments' strides and for those of them that are donated.
struct Variant {
  /// Null if the function cannot be traced with symbols for its Dim arguments.
  std::shared_ptr<const Recording> recording;
  runtime::Program program;
  /// With dynamic axes, strides are no part of its key. Variants that share one form a list.
  std::optional<api::StridePattern> strides;
  std::shared_ptr<const Variant> next;
};

/// What stands for the arguments in a trace.
struct TracedSizes {
  std::vector<Shape> shapes;
  std::vector<Dim> sizes;
  /// Those of the dynamic axes, and then those among `sizes`.
  std::vector<Dim> symbols;
};

Recording record(const Flattened& arguments, const TracedSizes& traced_sizes,
                 const TraceCache::Function& function) {
  const auto& [shapes, sizes, symbols] = traced_sizes;
  std::vector<NodeRef> placeholders;
  std::unordered_map<const Node*, size_t> place_of;
  Flattened traced{.sizes = sizes, .structure = arguments.structure};
  for (const Tensor& argument : arguments.tensors) {
    placeholders.push_back(
        graph::placeholder(argument.dtype(), shapes[placeholders.size()], argument.device()));
    place_of.emplace(placeholders.back().get(), place_of.size());
    traced.tensors.push_back(TensorAccess::adopt(placeholders.back()));
  }
  const api::TracedGenerator generator;
  Flattened returned;
  api::InequalityGuards guards(symbols, sizes, [&] { returned = function(std::move(traced)); });
  placeholders.insert(placeholders.end(), {generator.key(), generator.counter()});

  Recording recording{.result_structure = std::move(returned.structure),
                      .is_returned = std::vector<bool>(arguments.tensors.size()),
                      .guards = std::move(guards)};
  if (!returned.sizes.empty()) {
    recording.result_sizes.emplace(symbols, returned.sizes);
  }
  if (generator.drawn() != 0) {
    recording.random_numbers.emplace(symbols, std::span(&generator.drawn(), 1));
  }
  std::vector<NodeRef> outputs;
  for (const Tensor& result : returned.tensors) {
    if (api::is_recorded(result)) {
      fail(
          "compile: the function captures a tensor that another thread differentiates in, whose "
          "gradient would be lost: pass it as an argument");
    }
    const auto [entry, is_new] = place_of.emplace(&api::peek(result), place_of.size());
    recording.results.push_back(entry->second);
    if (is_new) {
      outputs.push_back(api::node_of(result));
    } else if (entry->second < arguments.tensors.size()) {
      recording.is_returned[entry->second] = true;
    }
  }
  recording.trace = runtime::make_trace("compile", placeholders, outputs);
  recording.trace.graph.symbols.assign(symbols.begin(), symbols.end());
  return recording;
}

/// `flat` holds the arguments, and then the results, which reuse the memory of its lists.
void replay(const Variant& variant, std::span<const int64_t> sizes, Flattened& flat,
            api::ConstantArguments& constants, std::span<const int64_t> identities) {
  const Recording& recording = *variant.recording;
  const runtime::SizedProgram sized(variant.program, sizes);
  const runtime::Program& program = *sized;
  const std::span<const int64_t> traced = sizes.first(recording.trace.graph.symbols.size());
  flat.sizes.clear();
  if (recording.result_sizes) {
    std::ranges::copy((*recording.result_sizes)(traced), std::back_inserter(flat.sizes));
  }
  const size_t count = flat.tensors.size();
  runtime::StackMemory<2048> memory;
  std::pmr::vector<const graph::Buffer*> buffers(count, &memory);
  std::pmr::vector<void*> addresses(recording.trace.graph.inputs.size(), &memory);
  for (size_t index = 0; index < count; ++index) {
    buffers[index] = api::peek(flat.tensors[index]).buffer();
    addresses[index] = buffers[index]->data;
  }
  api::GeneratorState generator;
  if (recording.random_numbers) {
    generator = api::advance_generator((*recording.random_numbers)(traced)[0]);
  }
  addresses[count] = &generator.key;
  addresses[count + 1] = &generator.counter;
  std::ranges::copy(recording.trace.bound_addresses, addresses.data() + count + 2);

  std::pmr::vector<graph::Buffer> outputs(program.outputs.size(), &memory);
  const auto folding = constants.folding_for(program, variant.recording, flat.tensors, identities);
  runtime::throw_first(
      runtime::run_into_buffers(program, addresses, buffers, outputs, folding.get()));

  std::pmr::vector<Tensor> values(&memory);
  values.reserve(count + outputs.size());
  std::ranges::move(flat.tensors, std::back_inserter(values));
  for (size_t index = 0; index < outputs.size(); ++index) {
    const runtime::ProgramOutput& output = program.outputs[index];
    values.push_back(TensorAccess::adopt(
        Node::make(output.dtype, output.shape, std::move(outputs[index]), program.device)));
  }
  flat.structure = recording.result_structure;
  flat.tensors.clear();
  for (const size_t place : recording.results) {
    flat.tensors.push_back(values[place]);
  }
}

/// All about a call that selects its recording, and then its variant.
class Call {
 public:
  /// Without `uses_symbols`, each Dim argument is traced as the number that it is.
  Call(const void* signature, const Flattened& arguments, const api::DynamicAxes& axes,
       std::span<const size_t> ends, std::span<const int64_t> identities, bool uses_symbols)
      : axes_(axes), identities_(identities), uses_symbols_(uses_symbols) {
    if (!axes.empty()) {
      dynamic_.emplace(axes, arguments.tensors, ends);
      sizes_.assign(dynamic_->values().begin(), dynamic_->values().end());
    }
    key_.add(reinterpret_cast<intptr_t>(signature));
    key_.add_list(arguments.structure.words);
    key_.add_list(arguments.structure.undefined);
    for (const Dim& size : arguments.sizes) {
      key_.add(is_symbol(size));
      if (is_symbol(size)) {
        sizes_.push_back(size);
      } else {
        key_.add(size);
      }
    }
    traced_symbols_ = sizes_.size();
    key_.add(default_device());
    for (size_t index = 0; index < arguments.tensors.size(); ++index) {
      const Node& node = api::peek(arguments.tensors[index]);
      key_.add(static_cast<int64_t>(node.dtype));
      key_.add(node.device);
      if (dynamic_) {
        dynamic_->add_traced_shape(index, key_);
      } else {
        key_.add_list(node.shape);
      }
    }
    recording_key_bytes_ = key_.bytes().size();
    key_.add(options_.threads);
    key_.add(options_.switches());
    given_up_.reserve(arguments.tensors.size());
    for (const Tensor& argument : arguments.tensors) {
      const Node& node = api::peek(argument);
      const bool is_constant = !identities.empty() && identities[given_up_.size()] != 0;
      given_up_.push_back(!is_constant && node.references() == 1 && runtime::can_donate(node));
      key_.add(given_up_.back() + (is_constant ? 2 : 0));
      if (!dynamic_) {
        key_.add_strides(node.shape, node.buffer()->strides);
      }
    }
  }

  std::string_view recording_key() const { return key_.bytes().substr(0, recording_key_bytes_); }
  std::string_view variant_key() const { return key_.bytes(); }

  /// The values of the symbols of the variant that it last accepted.
  std::span<const int64_t> sizes() const { return sizes_; }
  /// Those of the trace alone, without the strides.
  std::span<const int64_t> traced_values() const { return sizes().first(traced_symbols_); }
  std::span<const int64_t> identities() const { return identities_; }
  bool uses_symbols() const { return uses_symbols_; }

  bool accepts(const Variant& variant, const Flattened& arguments) {
    if (!dynamic_ || !variant.strides) {
      return true;
    }
    sizes_.resize(traced_symbols_);
    return variant.strides->match(arguments.tensors, sizes_);
  }

  std::vector<Shape> traced_shapes(const Flattened& arguments) const {
    std::vector<Shape> shapes;
    shapes.reserve(arguments.tensors.size());
    for (const Tensor& argument : arguments.tensors) {
      shapes.push_back(dynamic_ ? dynamic_->traced_shape(shapes.size()) : argument.shape());
    }
    return shapes;
  }

  TracedSizes traced_sizes(const Flattened& arguments) const {
    TracedSizes traced{traced_shapes(arguments), arguments.sizes, axes_.symbols()};
    for (size_t index = 0; index < traced.sizes.size(); ++index) {
      if (Dim& size = traced.sizes[index]; is_symbol(size)) {
        size = traced.symbols.emplace_back(api::argument_symbol(index));
      }
    }
    return traced;
  }

  Variant specialize(std::shared_ptr<const Recording> recording, const Flattened& arguments) const {
    if (!recording) {
      return {};
    }
    graph::Graph graph = recording->trace.graph;
    for (size_t index = 0; index < given_up_.size(); ++index) {
      graph::Input& input = graph.inputs[index];
      input.strides = api::peek(arguments.tensors[index]).buffer()->strides;
      input.donated = given_up_[index] != 0 && !recording->is_returned[index] && !input.by_value;
      input.identity = identities_.empty() ? 0 : identities_[index];
    }
    runtime::Options options = options_;
    options.device = recording->trace.device;
    std::optional<api::StridePattern> strides;
    if (dynamic_) {
      strides.emplace(arguments.tensors, traced_shapes(arguments), graph);
    }
    return {std::move(recording), runtime::build_program(graph, options), std::move(strides)};
  }

 private:
  bool is_symbol(const Dim& size) const { return uses_symbols_ && api::may_be_symbol(size); }

  const api::DynamicAxes& axes_;
  std::span<const int64_t> identities_;
  bool uses_symbols_;
  size_t traced_symbols_ = 0;
  runtime::Options options_ = runtime::current_options();
  std::optional<api::CallSizes> dynamic_;
  runtime::Key key_;
  size_t recording_key_bytes_ = 0;
  runtime::StackMemory<256> memory_;
  /// For each argument, whether the call holds the only way to its memory.
  std::pmr::vector<uint8_t> given_up_{&memory_};
  std::pmr::vector<int64_t> sizes_{&memory_};
};

}  // namespace

struct TraceCache::State {
  State(std::vector<DynamicAxis> dynamic_axes, std::vector<int> positions)
      : axes(std::move(dynamic_axes)), constants(std::move(positions)) {}

  std::shared_ptr<const Variant> find(Call& call, const Flattened& arguments) {
    const auto lock = runtime::acquire(runtime::Lock::Traces);
    std::shared_ptr<const Variant> variant = variants.find(call.variant_key());
    while (variant && !call.accepts(*variant, arguments)) {
      variant = variant->next;
    }
    return variant;
  }

  std::shared_ptr<const Recording> recording_for(const Call& call, const Flattened& arguments,
                                                 const Function& function) {
    auto lock = runtime::acquire(runtime::Lock::Traces);
    if (auto known = recordings.find(call.recording_key())) {
      return known;
    }
    lock.unlock();
    std::shared_ptr<const Recording> recording;
    try {
      recording = std::make_shared<const Recording>(
          record(arguments, call.traced_sizes(arguments), function));
    } catch (const Error&) {
      if (call.uses_symbols()) {
        return nullptr;  // An error with another cause comes back when it is traced with numbers.
      }
      throw;
    }
    lock.lock();
    // What is dropped may hold the last reference to a capture, whose deleter is the user's code.
    const auto dropped = recordings.insert(call.recording_key(), recording);
    lock.unlock();
    return recording;
  }

  std::shared_ptr<const Variant> build(Call& call, const Flattened& arguments,
                                       const Function& function) {
    const std::scoped_lock lock(building);
    if (auto built_meanwhile = find(call, arguments)) {
      return built_meanwhile;
    }
    auto variant = std::make_shared<Variant>(
        call.specialize(recording_for(call, arguments, function), arguments));
    expect(call.accepts(*variant, arguments), "a variant suits the call that it is built for");
    auto inserting = runtime::acquire(runtime::Lock::Traces);
    variant->next = variants.find(call.variant_key());
    const auto dropped = variants.insert(call.variant_key(), variant);
    inserting.unlock();
    return variant;
  }

  /// Replaces the arguments by the results, unless the trace does not hold for their Dims.
  bool try_replay(Call& call, Flattened& arguments, const Function& function) {
    std::shared_ptr<const Variant> variant = find(call, arguments);
    if (!variant) {
      variant = build(call, arguments, function);
    }
    if (!variant->recording || !variant->recording->guards.hold(call.traced_values())) {
      return false;
    }
    replay(*variant, call.sizes(), arguments, constants, call.identities());
    return true;
  }

  api::DynamicAxes axes;
  /// Held while the function is traced or compiled, so that threads do neither twice.
  runtime::Turn building;
  runtime::LruCache<std::shared_ptr<const Recording>> recordings{kMostEntries, kMostKeyBytes};
  runtime::LruCache<std::shared_ptr<const Variant>> variants{kMostEntries, kMostKeyBytes};
  api::ConstantArguments constants;
};

TraceCache::TraceCache(std::vector<DynamicAxis> dynamic_axes, std::vector<int> constants)
    : state_(std::make_shared<State>(std::move(dynamic_axes), std::move(constants))) {}

Flattened TraceCache::call(const void* signature, Flattened arguments, std::span<const size_t> ends,
                           const Function& function) const {
  // A replay would hide the function's ops from a trace or a differentiation that is under way.
  const auto is_watched = [](const Tensor& x) {
    return api::peek(x).is_traced() || api::is_recorded(x);
  };
  if (api::TracedGenerator::is_active() || api::is_differentiating() ||
      std::ranges::any_of(arguments.tensors, is_watched) ||
      !std::ranges::all_of(arguments.sizes, &Dim::is_constant)) {
    const api::CallSizes checked(state_->axes, arguments.tensors, ends);
    return function(std::move(arguments));
  }
  if (!std::ranges::all_of(arguments.tensors, &Tensor::is_evaluated)) {
    eval(arguments.tensors);
  }
  runtime::StackMemory<512> memory;
  std::pmr::vector<int64_t> identities(&memory);
  state_->constants.identify(arguments.tensors, ends, identities);
  const bool has_symbols = std::ranges::any_of(arguments.sizes, api::may_be_symbol);
  if (has_symbols) {
    Call with_symbols(signature, arguments, state_->axes, ends, identities, true);
    if (state_->try_replay(with_symbols, arguments, function)) {
      return arguments;
    }
  }
  // The function may have compared a Dim with a dynamic axis, which must then be a number too.
  static const api::DynamicAxes* const none = new api::DynamicAxes({});
  Call with_numbers(signature, arguments, has_symbols ? *none : state_->axes, ends, identities,
                    false);
  expect(state_->try_replay(with_numbers, arguments, function), "a trace of numbers has no guards");
  return arguments;
}

}  // namespace frit::detail
