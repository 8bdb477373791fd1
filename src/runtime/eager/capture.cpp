#include "runtime/eager/capture.h"

#include <algorithm>
#include <condition_variable>
#include <set>

#include "graph/autodiff/tape.h"
#include "graph/ir/alias.h"
#include "graph/ir/shape.h"
#include "graph/sharding/members.h"
#include "runtime/cache/shape_erased_key.h"
#include "runtime/exec/run.h"
#include "runtime/memory/pool.h"
#include "runtime/support/locks.h"

namespace frit::runtime {
namespace {

using graph::Node;
using graph::NodeRef;
using graph::Op;

/// A node's position between walks.
constexpr int kUnvisited = -1;
constexpr size_t kUsualNodes = 32;
/// More than a model has, and few enough that a kernel for each is soon compiled.
constexpr size_t kMostValuesCompiledIn = 64;
/// A mean and then a deviation, or a loss and then its gradients, are no sign of a loop.
constexpr int kMostTimesComputed = 2;
/// Deeper than a mask, a random draw or the decoding of a weight, which are best left to fuse.
constexpr int kDeepestRecomputed = 32;

bool is_visited(const Node& node) { return node.visit.position >= 0; }

std::condition_variable& claims_released() {
  static auto* const instance = new std::condition_variable;
  return *instance;
}

bool may_alias(const Node& node) {
  return node.is_pending() && !node.visit.claimed &&
         (graph::is_view(node.op) || node.op == Op::Bitcast || node.op == Op::Contiguous);
}

/// Realizes a chain of views whose base has come into memory since they were made.
void resolve_views(Node& top) {
  std::vector<Node*> chain;
  for (Node* node = &top; may_alias(*node); node = node->operands()[0].get()) {
    chain.push_back(node);
  }
  for (; !chain.empty(); chain.pop_back()) {
    std::optional<graph::Buffer> alias = graph::alias_of(*chain.back(), chain.back()->operands());
    if (!alias) {
      return;
    }
    chain.back()->realize(std::move(*alias));
  }
}

bool is_update(const Node& node) { return node.op == Op::Update || node.op == Op::Scatter; }

int64_t bytes_reached(const Node& node) {
  const graph::Reach reach = graph::reach_of(node.shape, node.buffer()->strides);
  return (reach.end - reach.begin) * size_of(node.dtype);
}

/// Whether an element of its result may take more than a few of each operand.
bool mixes_elements(const Node& node) {
  return graph::info(node.op).kind == graph::OpKind::Other && node.op != Op::Gather &&
         node.op != Op::Copy;
}

bool is_kept(const Node& node, Keep keep) {
  if (keep == Keep::Computed) {
    const graph::OpKind kind = graph::info(node.op).kind;
    return kind != graph::OpKind::Source && is_worth_storing(node) && !node.is_traced();
  }
  return keep == Keep::Updates && is_update(node);
}

template <typename AnyKey>
void add_attributes(const graph::Attributes& attributes, AnyKey& key) {
  const bool has_lists =
      !attributes.axes.empty() || !attributes.steps.empty() || !attributes.offsets.empty();
  key.add(static_cast<int64_t>(attributes.combiner) | attributes.descending << 8 |
          attributes.wrap_negative << 9 | attributes.varying << 10 | has_lists << 11 |
          (attributes.complaint != nullptr) << 12);
  if (attributes.complaint) {
    key.add(static_cast<int64_t>(std::hash<std::string>()(*attributes.complaint)));
  }
  if (has_lists) {
    key.add_list(attributes.axes);
    key.add_list(attributes.steps);
    key.add_sizes(attributes.offsets);
  }
}

}  // namespace

Capture::Capture(std::span<Node* const> roots, Device device, Purpose purpose, Keep keep)
    : device_(device) {
  entries_.reserve(kUsualNodes);
  operands_.reserve(2 * kUsualNodes);
  const ForkDelay delay;  // a child would inherit this thread as a waiter
  auto lock = acquire(Lock::Graph);
  while (!try_walk(roots, purpose)) {
    entries_.clear();
    operands_.clear();
    output_positions_.clear();
    inputs_.clear();
    constants_.clear();
    outputs_.clear();
    awaited_.clear();
    claims_released().wait(lock);
  }
  if (!awaited_.empty() && purpose != Purpose::Explain) {
    return;
  }
  if (keep == Keep::Updates) {
    find_repeated_work();
  }
  const size_t asked_for = outputs_.size();
  find_survivors(purpose, keep);
  if (purpose != Purpose::Trace) {
    donate_past_views();
  }
  if (purpose == Purpose::Evaluate) {
    // An update is always kept, and a cache is no reason to store what is computed from it.
    for (const Entry& entry : entries_) {
      if (entry.role == Role::Operation && is_held(entry) && !is_update(*entry.node)) {
        entry.node->visit.was_held = true;
      }
      if (entry.survives && entry.node->visit.times_computed < kMostTimesComputed) {
        ++entry.node->visit.times_computed;
      }
    }
    for (Node* output : std::span(outputs_).first(asked_for)) {
      output->visit.was_held = false;
    }
    for (Node* output : outputs_) {
      output->visit.claimed = true;
    }
    has_claims_ = true;
  }
}

Capture::~Capture() {
  if (has_claims_) {
    const auto lock = acquire(Lock::Graph);
    release_claims();
  }
}

bool Capture::is_awaited(const Node& node) const {
  const bool is_elsewhere = node.device != device_ && !node.is_portable() && node.op != Op::Buffer;
  return (is_elsewhere || is_transfer(node)) && node.is_pending();
}

bool Capture::passes_by_value(const Node& node) const {
  return device_.kind != DeviceKind::Cpu && node.is_host_scalar();
}

bool Capture::is_stranded(const Node& input) const {
  return input.device != device_ && !passes_by_value(input);
}

/// A constant that has been read is in memory too, and is still worth compiling in.
Capture::Role Capture::role_of(const Node& node) const {
  if (node.op == Op::Constant) {
    return Role::Constant;
  }
  return node.op == Op::Buffer || !node.is_pending() || is_awaited(node) ? Role::Input
                                                                         : Role::Operation;
}

/// Whether a handle, or a node outside the capture, refers to it. One reference is the entry's own.
bool Capture::is_held(const Entry& entry) { return entry.node->references() > entry.uses + 1; }

/// What would take much of the memory stays lazy, and its operands may be stored instead.
bool Capture::is_computed_often(const Entry& entry) {
  const Node& node = *entry.node;
  return node.visit.times_computed == kMostTimesComputed && entry.is_costly &&
         bytes_of(node) <= memory_limit() / 4;
}

std::span<const int> Capture::operands_of(const Entry& entry) const {
  return std::span(operands_).subspan(entry.first_operand, entry.operand_count);
}

/// Returns false on meeting a node that another thread has claimed.
bool Capture::try_walk(std::span<Node* const> roots, Purpose purpose) {
  const auto forget_positions = [](std::pmr::vector<Entry>* entries) {
    for (const Entry& entry : *entries) {
      entry.node->visit.position = kUnvisited;
    }
  };
  const std::unique_ptr<std::pmr::vector<Entry>, decltype(forget_positions)> on_leaving(&entries_);
  const bool is_trace = purpose == Purpose::Trace;
  if (!is_trace) {
    for (Node* root : roots) {
      resolve_views(*root);
    }
  }
  for (Node* root : roots) {
    if (is_trace || root->buffer() == nullptr) {
      if (!try_walk_from(root)) {
        return false;
      }
      if (is_trace || !entries_[root->visit.position].is_output) {
        add_output(root->visit.position);
      }
    }
  }
  return true;
}

bool Capture::try_walk_from(Node* root) {
  struct Descent {
    Node* node;
    size_t next_operand;
  };
  StackMemory<kUsualNodes * sizeof(Descent)> memory;
  std::pmr::vector<Descent> path(&memory);
  path.reserve(kUsualNodes);
  if (!is_visited(*root)) {
    path.push_back({root, 0});
  }
  while (!path.empty()) {
    auto& [node, next_operand] = path.back();
    if (node->visit.claimed) {
      return false;
    }
    if (next_operand == node->operands().size() || is_awaited(*node)) {
      add_entry(*node);
      path.pop_back();
    } else if (Node* operand = node->operands()[next_operand++].get(); !is_visited(*operand)) {
      path.push_back({operand, 0});
    }
  }
  return true;
}

void Capture::add_entry(Node& node) {
  node.rethrow_failure();
  const Role role = role_of(node);
  const auto operands = role == Role::Input ? std::span<const NodeRef>() : node.operands();
  entries_.push_back({NodeRef::share(&node), role, static_cast<int>(operands_.size()),
                      static_cast<int>(operands.size())});
  if (is_awaited(node)) {
    awaited_.push_back(&node);
  }
  node.visit.position = static_cast<int>(entries_.size()) - 1;
  for (const NodeRef& operand : operands) {
    operands_.push_back(operand->visit.position);
    ++entries_[operand->visit.position].uses;
  }
  if (role != Role::Operation) {
    (role == Role::Input ? inputs_ : constants_).push_back(&node);
  }
}

void Capture::add_output(int position) {
  entries_[position].is_output = true;
  output_positions_.push_back(position);
  outputs_.push_back(entries_[position].node.get());
}

void Capture::find_repeated_work() {
  for (Entry& entry : entries_) {
    const Node& node = *entry.node;
    // A tape holds a loop's old state after the loop has let go of it.
    entry.is_carried = node.visit.was_held && (!is_held(entry) || graph::is_recorded(node));
    entry.is_costly = entry.role == Role::Operation &&
                      (mixes_elements(node) || node.depth() > kDeepestRecomputed);
    for (const int operand : operands_of(entry)) {
      entry.is_carried |= entries_[operand].is_carried;
      entry.is_costly |= entries_[operand].is_costly;
    }
  }
}

void Capture::find_survivors(Purpose purpose, Keep keep) {
  for (int position = static_cast<int>(entries_.size()) - 1; position >= 0; --position) {
    Entry& entry = entries_[position];
    const Node& node = *entry.node;
    entry.survives |= is_held(entry);
    if (entry.role == Role::Input) {
      entry.donated = !entry.survives && purpose != Purpose::Trace && node.device == device_ &&
                      can_donate(node);
    } else if (!entry.survives || entry.is_output) {
      continue;
    } else if (node.device == device_ &&
               is_kept(node,
                       entry.is_carried || is_computed_often(entry) ? Keep::Computed : keep)) {
      add_output(position);
    } else if (!node.is_traced()) {
      for (const int operand : operands_of(entry)) {
        entries_[operand].survives = true;
      }
    }
  }
}

/// In `x = slice_update(x, x[i] + 1, ...)` a view shares the memory of the base. If nothing else
/// does, a copy of the view costs less than one of the base.
void Capture::donate_past_views() {
  const auto dying_storage = [this](const Entry& entry) -> const void* {
    const bool is_own_input = entry.role == Role::Input && entry.node->device == device_;
    const graph::Buffer* buffer = is_own_input ? entry.node->buffer() : nullptr;
    return buffer != nullptr && buffer->owned && !entry.survives ? buffer->storage.get() : nullptr;
  };
  std::pmr::map<const void*, Entry*> bases(&memory_);
  for (const Entry& entry : entries_) {
    if (entry.role == Role::Operation && is_update(*entry.node)) {
      Entry& base = entries_[operands_of(entry)[0]];
      if (!base.donated && dying_storage(base) != nullptr) {
        bases.emplace(dying_storage(base), &base);
      }
    }
  }
  if (bases.empty()) {
    return;
  }
  std::pmr::map<Entry*, std::pmr::vector<int>> views_of(&memory_);
  int place = 0;
  for (const Entry& entry : entries_) {
    const auto base = bases.find(dying_storage(entry));
    if (base != bases.end() && base->second != &entry) {
      views_of[base->second].push_back(place);
    }
    place += entry.role == Role::Input ? 1 : 0;
  }
  for (const auto& [base, views] : views_of) {
    int64_t bytes = 0;
    for (const int view : views) {
      bytes += bytes_reached(*inputs_[view]);
    }
    if (bytes < bytes_reached(*base->node) && can_donate(*base->node, std::ssize(views))) {
      base->donated = true;
      set_aside_.insert(set_aside_.end(), views.begin(), views.end());
    }
  }
}

template <typename AnyKey>
void Capture::add_to(AnyKey& key) const {
  key.add_list(output_positions_);
  for (const Entry& entry : entries_) {
    const Node& node = *entry.node;
    const Op op = entry.role == Role::Input ? Op::Buffer : node.op;
    key.add(static_cast<int64_t>(op) | static_cast<int64_t>(node.dtype) << 8 | entry.donated << 16 |
            passes_by_value(node) << 17);
    key.add_sizes(node.shape);
    if (entry.role == Role::Input) {
      key.add_strides(node.shape, node.buffer()->strides);
    } else {
      key.add_list(operands_of(entry));
      add_attributes(node.attributes, key);
    }
  }
}

template void Capture::add_to(Key& key) const;
template void Capture::add_to(ShapeErasedKey& key) const;

graph::Graph Capture::to_graph(std::span<const int> arguments) const {
  graph::Graph graph;
  graph.instructions.reserve(entries_.size());
  graph.inputs.resize(inputs_.size() + arguments.size());
  size_t inputs_seen = 0;
  size_t arguments_seen = 0;
  int constants_seen = 0;
  for (const Entry& entry : entries_) {
    const Node& node = *entry.node;
    const std::span<const int> operands = operands_of(entry);
    graph::Instruction instruction{
        node, {operands.begin(), operands.end()}, node.origin, graph.size(), node.serial()};
    instruction.device = device_;
    if (node.op == Op::Copy && !graph::is_mesh(device_)) {  // its operand is computed here
      instruction.op = Op::Detach;
    }
    const auto make_input = [&](size_t index) {
      graph.inputs[index].by_value = passes_by_value(node);
      instruction.op = Op::Buffer;
      instruction.attributes = {.bits = index};
    };
    if (entry.role == Role::Input) {
      const graph::Buffer* buffer = node.buffer();
      graph.inputs[inputs_seen] = {
          buffer != nullptr ? buffer->strides : graph::symbolic_row_major_strides(node.shape),
          entry.donated};
      make_input(inputs_seen++);
    } else if (entry.role == Role::Constant) {
      if (arguments_seen < arguments.size() && arguments[arguments_seen] == constants_seen) {
        make_input(inputs_.size() + arguments_seen++);
      }
      ++constants_seen;
    }
    graph.instructions.push_back(std::move(instruction));
  }
  for (const int position : output_positions_) {
    graph.outputs.push_back({position, graph::symbolic_row_major_strides(graph[position].shape)});
  }
  return graph;
}

std::vector<int> Capture::varying_constants() const {
  // The start of a slice moves into a pointer, and so makes no new kernel.
  std::set<const Node*> starts;
  for (const Entry& entry : entries_) {
    const bool has_start = entry.node->op == Op::Slice || entry.node->op == Op::Update;
    for (const int operand : has_start ? operands_of(entry) : std::span<const int>()) {
      starts.insert(entries_[operand].node.get());
    }
  }
  std::set<graph::Bits> values;
  std::vector<int> places;
  for (int place = 0; place < std::ssize(constants_); ++place) {
    const graph::Attributes& constant = constants_[place]->attributes;
    const bool is_start = starts.contains(constants_[place]);
    if (!constant.varying && !is_start && values.size() < kMostValuesCompiledIn) {
      values.insert(constant.bits);
    }
    if (constant.varying || (!is_start && !values.contains(constant.bits))) {
      places.push_back(place);
    }
  }
  return places;
}

void Capture::commit(std::span<graph::Buffer> buffers,
                     std::span<const std::exception_ptr> failures) {
  const auto lock = acquire(Lock::Graph);
  for (size_t index = 0; index < outputs_.size(); ++index) {
    if (index < failures.size() && failures[index]) {
      outputs_[index]->set_failure(failures[index]);
    } else {
      outputs_[index]->realize(std::move(buffers[index]));
    }
  }
  release_claims();
}

void Capture::release_claims() {
  for (Node* output : outputs_) {
    output->visit.claimed = false;
  }
  has_claims_ = false;
  claims_released().notify_all();
}

}  // namespace frit::runtime
