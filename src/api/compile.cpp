#include "frit/compile.h"

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "api/access.h"
#include "api/generator.h"
#include "api/handle.h"
#include "graph/build.h"
#include "runtime/key.h"
#include "runtime/lru_cache.h"
#include "runtime/run.h"
#include "runtime/trace.h"

namespace frit::detail {
namespace {

using graph::Node;
using graph::NodeRef;

/// For one function. A program that calls it with ever new shapes must not grow without end.
constexpr size_t kMostEntries = 1024;
constexpr size_t kMostKeyBytes = 32 << 20;

/// What a function does with arguments of some shapes and dtypes. The inputs of its graph are the
/// arguments, the key and the counter of the random stream, and what it captured.
struct Recording {
  runtime::Trace trace;
  /// For each result, its place among the arguments followed by the graph's outputs.
  std::vector<size_t> results;
  std::vector<size_t> result_lengths;
  /// An argument that is returned as it is needs no copy, and cannot be overwritten.
  std::vector<bool> is_returned;
  uint64_t random_numbers = 0;
};

/// A recording, compiled for its arguments' strides and for those of them that are donated.
struct Variant {
  std::shared_ptr<const Recording> recording;
  runtime::Program program;
};

Recording record(const Flattened& arguments, const TraceCache::Function& function) {
  std::vector<NodeRef> placeholders;
  std::unordered_map<const Node*, size_t> place_of;
  Flattened traced{.lengths = arguments.lengths};
  for (const Tensor& argument : arguments.tensors) {
    placeholders.push_back(graph::placeholder(argument.dtype(), argument.shape()));
    place_of.emplace(placeholders.back().get(), place_of.size());
    traced.tensors.push_back(TensorAccess::adopt(placeholders.back()));
  }
  const api::TracedStream stream;
  Flattened returned = function(std::move(traced));
  placeholders.insert(placeholders.end(), {stream.key(), stream.counter()});

  Recording recording{.result_lengths = std::move(returned.lengths),
                      .is_returned = std::vector<bool>(arguments.tensors.size()),
                      .random_numbers = stream.drawn()};
  std::vector<NodeRef> outputs;
  for (const Tensor& result : returned.tensors) {
    const auto [entry, is_new] = place_of.emplace(&api::peek(result), place_of.size());
    recording.results.push_back(entry->second);
    if (is_new) {
      outputs.push_back(api::node_of(result));
    } else if (entry->second < arguments.tensors.size()) {
      recording.is_returned[entry->second] = true;
    }
  }
  recording.trace = runtime::make_trace("compile", placeholders, outputs);
  return recording;
}

Flattened replay(const Variant& variant, Flattened arguments) {
  const Recording& recording = *variant.recording;
  const runtime::Program& program = variant.program;
  const size_t count = arguments.tensors.size();
  runtime::StackMemory<2048> memory;
  std::pmr::vector<const graph::Buffer*> buffers(count, &memory);
  std::pmr::vector<void*> addresses(recording.trace.graph.inputs.size(), &memory);
  for (size_t index = 0; index < count; ++index) {
    buffers[index] = api::peek(arguments.tensors[index]).buffer();
    addresses[index] = buffers[index]->data;
  }
  api::StreamPosition position;
  if (recording.random_numbers != 0) {
    position = api::advance_generator(recording.random_numbers);
  }
  addresses[count] = &position.key;
  addresses[count + 1] = &position.counter;
  std::ranges::copy(recording.trace.bound_addresses, addresses.data() + count + 2);

  std::pmr::vector<graph::Buffer> outputs(program.outputs.size(), &memory);
  runtime::throw_first(runtime::run_into_buffers(program, addresses, buffers, outputs));

  std::pmr::vector<Tensor> values(&memory);
  values.reserve(count + outputs.size());
  std::ranges::move(arguments.tensors, std::back_inserter(values));
  for (size_t index = 0; index < outputs.size(); ++index) {
    const runtime::ProgramOutput& output = program.outputs[index];
    values.push_back(
        TensorAccess::adopt(Node::make(output.dtype, output.shape, std::move(outputs[index]))));
  }
  Flattened results = std::move(arguments);  // for the memory of its lists
  results.lengths = recording.result_lengths;
  results.tensors.clear();
  for (const size_t place : recording.results) {
    results.tensors.push_back(values[place]);
  }
  return results;
}

/// All about a call that selects its recording, and then its variant.
class Call {
 public:
  Call(const void* signature, const Flattened& arguments) {
    key_.add(reinterpret_cast<intptr_t>(signature));
    key_.add_list(arguments.lengths);
    for (const Tensor& argument : arguments.tensors) {
      const Node& node = api::peek(argument);
      key_.add(static_cast<int64_t>(node.dtype));
      key_.add_list(node.shape);
    }
    recording_key_bytes_ = key_.bytes().size();
    key_.add(options_.threads);
    key_.add(options_.fuse);
    given_up_.reserve(arguments.tensors.size());
    for (const Tensor& argument : arguments.tensors) {
      const Node& node = api::peek(argument);
      given_up_.push_back(node.references() == 1 && runtime::can_donate(node));
      key_.add(given_up_.back());
      key_.add_strides(node.shape, node.buffer()->strides);
    }
  }

  std::string_view recording_key() const { return key_.bytes().substr(0, recording_key_bytes_); }
  std::string_view variant_key() const { return key_.bytes(); }

  Variant specialize(std::shared_ptr<const Recording> recording, const Flattened& arguments) const {
    graph::Graph graph = recording->trace.graph;
    for (size_t index = 0; index < given_up_.size(); ++index) {
      graph.inputs[index] = {arguments.tensors[index].strides(),
                             given_up_[index] != 0 && !recording->is_returned[index]};
    }
    return {std::move(recording), runtime::build_program(graph, options_)};
  }

 private:
  runtime::Options options_ = runtime::current_options();
  runtime::Key key_;
  size_t recording_key_bytes_ = 0;
  runtime::StackMemory<256> memory_;
  /// For each argument, whether the call holds the only way to its memory.
  std::pmr::vector<uint8_t> given_up_{&memory_};
};

}  // namespace

struct TraceCache::State {
  std::shared_ptr<const Variant> find(const Call& call) {
    const std::scoped_lock lock(finding);
    return variants.find(call.variant_key());
  }

  std::shared_ptr<const Variant> build(const Call& call, const Flattened& arguments,
                                       const Function& function) {
    const std::scoped_lock lock(building);
    if (auto built_meanwhile = find(call)) {
      return built_meanwhile;
    }
    std::shared_ptr<const Recording> recording = recordings.find(call.recording_key());
    if (!recording) {
      recording = std::make_shared<const Recording>(record(arguments, function));
      recordings.insert(call.recording_key(), recording);
    }
    auto variant = std::make_shared<const Variant>(call.specialize(recording, arguments));
    const std::scoped_lock inserting(finding);
    variants.insert(call.variant_key(), variant);
    return variant;
  }

  /// Held while the function is traced or compiled, so that threads do neither twice.
  std::mutex building;
  runtime::LruCache<std::shared_ptr<const Recording>> recordings{kMostEntries, kMostKeyBytes};
  std::mutex finding;
  runtime::LruCache<std::shared_ptr<const Variant>> variants{kMostEntries, kMostKeyBytes};
};

TraceCache::TraceCache() : state_(std::make_shared<State>()) {}

Flattened TraceCache::call(const void* signature, Flattened arguments,
                           const Function& function) const {
  const auto is_traced = [](const Tensor& tensor) { return api::peek(tensor).is_traced(); };
  if (api::TracedStream::is_active() || std::ranges::any_of(arguments.tensors, is_traced)) {
    return function(std::move(arguments));
  }
  if (!std::ranges::all_of(arguments.tensors, &Tensor::is_evaluated)) {
    eval(arguments.tensors);
  }
  const Call call(signature, arguments);
  std::shared_ptr<const Variant> variant = state_->find(call);
  if (!variant) {
    variant = state_->build(call, arguments, function);
  }
  return replay(*variant, std::move(arguments));
}

}  // namespace frit::detail
