#include "runtime/eager/backlog.h"

#include <algorithm>
#include <functional>
#include <unordered_map>

#include "frit/error.h"
#include "graph/sharding/members.h"
#include "runtime/eager/eval.h"
#include "runtime/support/locks.h"

namespace frit::runtime {
namespace {

using graph::Node;
using graph::NodeRef;

/// Little beside a process, and enough that an expression over a few dropped inputs stays whole.
constexpr int64_t kMostKeptBytes = 32 << 20;
/// Evaluating a node must free more than this many times the memory that it takes.
constexpr double kLeastGain = 2;

struct Backlog {
  std::vector<graph::WeakRef> nodes;
  /// In terms of `graph::bytes_realized`.
  int64_t next_review = 0;
};

Backlog& backlog() {
  static auto* const instance = new Backlog;
  return *instance;
}

/// All the nodes under some roots, operands first.
class Survey {
 public:
  explicit Survey(std::span<const NodeRef> roots) {
    for (const NodeRef& root : roots) {
      meet(root);
    }
    for (size_t next = 0; next < nodes_.size();) {
      for (const NodeRef& operand : nodes_[next++]->operands()) {
        ++meet(operand).readers;
      }
    }
    std::ranges::stable_sort(nodes_, {}, &Node::depth);
    for (const Node* node : nodes_) {
      if (node->buffer() != nullptr && !is_held(node)) {
        ++unheld_views_[node->buffer()->storage.get()];
      }
    }
  }

  int64_t size() const { return std::ssize(nodes_); }

  /// Each node passes the bytes that it keeps alive to its readers in equal shares, until they
  /// reach a small one that is held from outside. Returns what the `chosen` keep in all.
  double choose(std::vector<NodeRef>& chosen) {
    double total = 0;
    for (Node* node : nodes_) {
      double bytes = share_of_storage(*node);
      bool& needs_all_ranks = tallies_[node].needs_all_ranks;
      needs_all_ranks = node->is_pending() && graph::spans_processes(node->device);
      for (const NodeRef& operand : node->operands()) {
        bytes += tallies_[operand.get()].share;
        needs_all_ranks |= tallies_[operand.get()].needs_all_ranks;
      }
      if (!needs_all_ranks && bytes > kLeastGain * static_cast<double>(bytes_of(*node)) &&
          is_held(node)) {
        chosen.push_back(NodeRef::share(node));
        total += bytes;
      } else {
        tallies_[node].share = bytes / std::max(tallies_[node].readers, 1);
      }
    }
    return total;
  }

 private:
  struct Tally {
    int references = 0;
    int readers = 0;
    double share = 0;
    /// Their memory differs, so they would not choose it at the same time.
    bool needs_all_ranks = false;
  };

  Tally& meet(const NodeRef& node) {
    Tally& tally = tallies_[node.get()];
    if (tally.references++ == 0) {
      nodes_.push_back(node.get());
    }
    return tally;
  }

  bool is_held(const Node* node) { return node->references() > tallies_[node].references; }

  /// Nothing, unless only pending nodes can reach the storage.
  double share_of_storage(const Node& node) {
    const graph::Buffer* buffer = node.buffer();
    if (buffer == nullptr || is_held(&node)) {
      return 0;
    }
    const int views = std::max(unheld_views_[buffer->storage.get()], 1);
    return views < buffer->storage.use_count() ? 0
                                               : static_cast<double>(buffer->storage_bytes) / views;
  }

  std::vector<Node*> nodes_;
  std::unordered_map<const Node*, Tally> tallies_;
  std::unordered_map<const void*, int> unheld_views_;
};

/// The nodes are evaluated one by one, so that all passes of a loop share a program.
void review() {
  std::vector<NodeRef> roots;
  std::vector<NodeRef> chosen;
  auto lock = acquire(Lock::Graph);  // they outlive it, since their release may call deleters
  for (const graph::WeakRef& listed : backlog().nodes) {
    if (NodeRef node = listed.lock()) {
      roots.push_back(std::move(node));
    }
  }
  Survey survey(roots);
  const double kept_bytes = survey.choose(chosen);
  // A long backlog is surveyed less often, or that would take quadratic time.
  backlog().next_review =
      graph::bytes_realized() + std::max(kMostKeptBytes / 2, survey.size() * graph::kNotableBytes);
  lock.unlock();
  roots.clear();
  if (kept_bytes < kMostKeptBytes) {
    return;
  }
  for (NodeRef& node : chosen) {
    try {
      Node* root = node.get();
      evaluate({&root, 1}, "eval", Keep::Computed);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): reading the node throws it again
    }
    node = {};
  }
}

}  // namespace

void add_to_backlog(Node& node) {
  auto lock = acquire(Lock::Graph);
  if (graph::bytes_realized() >= backlog().next_review) {
    lock.unlock();
    review();
    lock.lock();
  }
  std::vector<graph::WeakRef>& nodes = backlog().nodes;
  if (nodes.size() == nodes.capacity()) {
    std::erase_if(nodes, std::mem_fn(&graph::WeakRef::has_expired));
    nodes.reserve(2 * nodes.size());
  }
  nodes.emplace_back(node);
}

}  // namespace frit::runtime
