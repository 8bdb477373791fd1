/// The lazy graph that tensors point into.
#pragma once

#include <atomic>
#include <cstddef>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "frit/device.h"
#include "frit/dim.h"
#include "graph/ir/op.h"

namespace frit::graph {

/// What an op needs beyond its operands and its result's shape. build.h says who uses which.
struct Attributes {
  std::vector<int> axes = {};
  std::vector<int64_t> steps = {};
  std::vector<Dim> offsets = {};
  Bits bits = 0;
  std::shared_ptr<const std::string> complaint = nullptr;
  Op combiner = Op::Add;
  bool descending = false;
  bool wrap_negative = false;
  bool varying = false;
  bool generated = false;

  friend bool operator==(const Attributes&, const Attributes&) = default;
};

/// One application of an op, without its operands.
struct Primitive {
  Op op = Op::Buffer;
  DType dtype = DType::Float32;
  Device device = {};
  Shape shape = {};
  Attributes attributes = {};

  friend bool operator==(const Primitive&, const Primitive&) = default;
};

/// Whether its shape or its attributes hold a size symbol.
bool is_symbolic(const Primitive& primitive);
/// The value of an integer Constant or of a Size.
std::optional<Dim> known_value(const Primitive& primitive);

/// Where the user's program made a node. Names and errors use it; cache keys do not.
struct Origin {
  std::string label;
  std::string source;
};
using OriginRef = std::shared_ptr<const Origin>;

/// A value in memory.
struct Buffer {
  /// Keeps the memory alive. Every buffer that can read the memory shares this count.
  std::shared_ptr<void> storage;
  /// The first element, which need not be aligned.
  std::byte* data = nullptr;
  Strides strides;
  /// Whether frit allocated the memory, and so may overwrite it once nothing else can read it.
  bool owned = false;
  /// Whether it is a user's memory, which may change between the runs of a program.
  bool is_borrowed = false;
  /// What `storage` keeps alive, which is more than a view shows. A node fills it in if it is 0.
  int64_t storage_bytes = 0;
};

class Node;
class Tape;

/// A counted reference to a node.
class NodeRef {
 public:
  NodeRef() = default;
  NodeRef(const NodeRef& other) : NodeRef(share(other.node_)) {}
  NodeRef(NodeRef&& other) noexcept : node_(other.release()) {}
  NodeRef& operator=(NodeRef other) noexcept {
    std::swap(node_, other.node_);
    return *this;
  }
  ~NodeRef() {
    if (node_ != nullptr) {
      drop(node_);
    }
  }

  /// Adds a reference.
  static NodeRef share(Node* node);
  /// Takes over a reference that `release` gave up.
  static NodeRef adopt(Node* node) { return NodeRef(node); }
  Node* release() { return std::exchange(node_, nullptr); }

  Node* get() const { return node_; }
  Node* operator->() const { return node_; }
  Node& operator*() const { return *node_; }
  explicit operator bool() const { return node_ != nullptr; }

 private:
  explicit NodeRef(Node* node) : node_(node) {}
  static void drop(Node* node) noexcept;

  Node* node_ = nullptr;
};

/// Finds a node for as long as it is pending and something else holds it. It keeps neither the
/// node's operands nor its buffer alive. A node has at most one, which is made before it is shared.
class WeakRef {
 public:
  explicit WeakRef(Node& node);

  bool has_expired() const;
  /// Null if it has expired.
  NodeRef lock() const;

 private:
  struct Release {
    void operator()(Node* node) const noexcept;
  };

  std::unique_ptr<Node, Release> node_;
};

/// A primitive, its operands, and a write-once cell for its value. Any thread may read the cell.
/// Setting it releases the operands, so whoever sets cells or walks operands holds one lock, which
/// also guards `visit`.
class Node : public Primitive {
 public:
  static NodeRef make(Primitive primitive, std::vector<NodeRef> operands);
  /// A node whose cell is set from the start.
  static NodeRef make(DType dtype, Shape shape, Buffer buffer, Device device = {});

  const std::vector<NodeRef>& operands() const { return operands_; }
  /// Null until the value is in memory.
  const Buffer* buffer() const { return state() == State::Realized ? &buffer_ : nullptr; }
  bool is_pending() const { return state() == State::Pending; }
  /// Throws what computing the value threw, if it did.
  void rethrow_failure() const;

  void realize(Buffer buffer);
  void set_failure(std::exception_ptr failure);

  /// Whether the value depends on a size symbol, or on a Buffer op with no memory, which stands for
  /// a future input.
  bool is_traced() const { return traced_; }
  bool is_host_scalar() const { return shape.empty() && device == Device::cpu(); }
  /// Whether any device can compute it, since it reads no memory but 0-d values of the host's.
  bool is_portable() const { return portable_ && is_pending(); }
  /// At most this many pending nodes lie on a path from here.
  int depth() const { return is_pending() ? depth_ : 0; }
  /// It rises in the order in which a thread makes nodes.
  int64_t serial() const { return serial_; }
  /// The largest storage under it. A node with a WeakRef stands for all under it, with its own
  /// size.
  int64_t largest_input_bytes() const { return largest_input_bytes_; }
  bool has_weak_ref() const { return has_weak_ref_; }
  int references() const { return references_.load(std::memory_order_acquire); }

  /// May be set until the node is shared.
  OriginRef origin;
  /// The differentiations whose inputs it depends on (tape.h). Likewise.
  std::vector<std::shared_ptr<Tape>> tapes;

  /// Scratch space that spares a walk a hash table.
  struct Visit {
    int position = -1;
    /// An evaluation that is now running will set the cell.
    bool claimed = false;
    /// Something else held it during an earlier evaluation that did not ask for it.
    bool was_held = false;
    /// How many evaluations have computed it and left it pending, up to a few.
    uint8_t times_computed = 0;
  } visit;

 private:
  friend class NodeRef;
  friend class WeakRef;
  enum class State : uint8_t { Pending, Realized, Failed };

  explicit Node(Primitive primitive) : Primitive(std::move(primitive)) {}
  State state() const { return state_.load(std::memory_order_acquire); }
  /// For the last counted reference and the WeakRef. The later of the two frees the node.
  void leave() noexcept;

  std::vector<NodeRef> operands_;
  Buffer buffer_;
  std::exception_ptr failure_;
  Node* next_dead_ = nullptr;
  int64_t serial_ = 0;
  int64_t largest_input_bytes_ = 0;
  std::atomic<int> references_ = 1;
  int depth_ = 0;
  bool traced_ = false;
  bool portable_ = false;
  bool has_weak_ref_ = false;
  std::atomic<bool> is_left_ = false;
  std::atomic<State> state_ = State::Pending;
};

/// Of a dense tensor with that shape, which must be constant.
int64_t bytes_of(const Primitive& primitive);

/// Less memory than this costs about as much as the nodes that read it.
inline constexpr int64_t kNotableBytes = 4096;
/// The sum of all the notable storage that nodes have ever been given.
int64_t bytes_realized();

inline NodeRef NodeRef::share(Node* node) {
  if (node != nullptr) {
    node->references_.fetch_add(1, std::memory_order_relaxed);
  }
  return NodeRef(node);
}

}  // namespace frit::graph
