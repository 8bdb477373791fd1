/// Cuts the pending graph under some nodes loose from the other threads that may share it.
#pragma once

#include <span>
#include <vector>

#include "graph/ir/graph.h"
#include "runtime/cache/key.h"
#include "runtime/memory/stack_memory.h"

namespace frit::runtime {

/// Which of the nodes that would outlive an evaluation, still pending, become outputs of it too.
enum class Keep : uint8_t {
  Nothing,
  /// Those that would otherwise grow a chain: updates and scatters, and the state of a loop such as
  /// `x = step(x); sum(x).item<float>();`, which each pass would compute anew from the first `x`.
  /// Also those that are computed over and over, as `p` is by `p[i].item<float>()` for each `i`.
  Updates,
  /// All that take work to recompute, and that do not depend on a placeholder.
  Computed,
};

/// A view may be far larger than what it shows, so the op that reads it is stored instead. But a
/// chain of concats may grow with no other op in it.
inline bool is_worth_storing(const graph::Node& node) {
  return !graph::is_view(node.op) || node.op == graph::Op::Concat;
}

/// A copy of memory from one device to another, which no kernel makes.
inline bool is_transfer(const graph::Node& node) {
  return node.op == graph::Op::Copy && !node.attributes.generated;
}

/// The nodes under some roots, operands first. It holds them, and reads none of their mutable
/// state once made, so a program can be found, built and run with no lock held.
class Capture {
 public:
  enum class Purpose : uint8_t {
    /// Roots that are in memory, or are views of memory, need no output. The outputs are claimed:
    /// a capture that meets one waits until it is committed, or until this capture is gone.
    Evaluate,
    /// The same outputs, but not claimed.
    Explain,
    /// Each root gets an output, in order, and no input is donated.
    Trace,
  };

  /// For a program on `device`. Throws the failure of a node that it meets.
  Capture(std::span<graph::Node* const> roots, Device device, Purpose purpose, Keep keep);
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture();

  Device device() const { return device_; }
  /// The inputs that are still pending: copies to this device, and scalars that the host computes.
  /// If there are any, nothing is claimed, and the capture must be made again once they are
  /// realized.
  std::span<graph::Node* const> awaited() const { return awaited_; }
  /// Whether an input must be copied to this device for the run. It was portable when it was used,
  /// and has been evaluated since.
  bool is_stranded(const graph::Node& input) const;

  /// The nodes in memory and the placeholders, in the order met.
  std::span<graph::Node* const> inputs() const { return inputs_; }
  std::span<graph::Node* const> constants() const { return constants_; }
  std::span<graph::Node* const> outputs() const { return outputs_; }
  /// The places of the inputs that lie in a donated input's memory, and must be read from a copy.
  std::span<const int> set_aside() const { return set_aside_; }

  /// Everything that a program depends on, but for the values of constants. The key is a Key or a
  /// ShapeErasedKey.
  template <typename AnyKey>
  void add_to(AnyKey& key) const;
  /// The constants at the ascending places `arguments` become 0-d inputs, after the other inputs.
  graph::Graph to_graph(std::span<const int> arguments) const;
  /// The places of the constants that are arguments from the start: those that always vary, and
  /// those past the first few dozen values, lest kernels that differ in a number alone multiply.
  std::vector<int> varying_constants() const;

  /// Sets the cell of each claimed output: to its failure if it has one, and else to its buffer.
  /// `failures` may be empty.
  void commit(std::span<graph::Buffer> buffers, std::span<const std::exception_ptr> failures);

 private:
  enum class Role : uint8_t { Input, Constant, Operation };

  struct Entry {
    graph::NodeRef node;
    Role role = Role::Operation;
    /// Its operands' positions lie in `operands_`.
    int first_operand = 0;
    int operand_count = 0;
    /// How often it is an operand of another entry.
    int uses = 0;
    bool is_output = false;
    /// It is, or is computed from, a node that was held and no longer is.
    bool is_carried = false;
    /// Reading a part of it may cost as much as reading all, or a long chain of ops lies under it.
    bool is_costly = false;
    /// Something can still reach it once the outputs have let go of their operands.
    bool survives = false;
    bool donated = false;
  };

  bool is_awaited(const graph::Node& node) const;
  bool passes_by_value(const graph::Node& node) const;
  Role role_of(const graph::Node& node) const;
  static bool is_held(const Entry& entry);
  static bool is_computed_often(const Entry& entry);
  std::span<const int> operands_of(const Entry& entry) const;
  bool try_walk(std::span<graph::Node* const> roots, Purpose purpose);
  bool try_walk_from(graph::Node* root);
  void add_entry(graph::Node& node);
  void add_output(int position);
  void find_repeated_work();
  void find_survivors(Purpose purpose, Keep keep);
  void donate_past_views();
  void release_claims();

  Device device_;
  /// Enough for an expression of some tens of nodes.
  StackMemory<4096> memory_;
  std::pmr::vector<Entry> entries_{&memory_};
  std::pmr::vector<int> operands_{&memory_};
  std::pmr::vector<int> output_positions_{&memory_};
  std::pmr::vector<graph::Node*> inputs_{&memory_};
  std::pmr::vector<graph::Node*> constants_{&memory_};
  std::pmr::vector<graph::Node*> outputs_{&memory_};
  std::pmr::vector<graph::Node*> awaited_{&memory_};
  std::pmr::vector<int> set_aside_{&memory_};
  bool has_claims_ = false;
};

}  // namespace frit::runtime
