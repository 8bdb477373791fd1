#include "graph/ir/node.h"

#include <algorithm>

#include "graph/autodiff/tape.h"
#include "graph/ir/fail.h"
#include "graph/ir/shape.h"

namespace frit::graph {
namespace {

/// The memory of dead nodes, for this thread's next ones. Nodes die a whole graph at a time, which
/// overflows malloc's own cache, and they are too large for its other fast path.
class SpareNodes {
 public:
  void* take() {
    if (first_ == nullptr) {
      return ::operator new(sizeof(Node));
    }
    ++room_;
    return std::exchange(first_, *static_cast<void**>(first_));
  }

  void give(void* memory) {
    if (room_ == 0) {
      ::operator delete(memory);
      return;
    }
    if (first_ == nullptr) {
      close_when_thread_ends();
    }
    --room_;
    *static_cast<void**>(memory) = std::exchange(first_, memory);
  }

 private:
  /// The list itself has no destructor, since a static tensor may die after its thread has ended.
  void close_when_thread_ends() {
    const auto close = [](SpareNodes* spare) {
      while (spare->first_ != nullptr) {
        ::operator delete(spare->take());
      }
      spare->room_ = 0;
    };
    thread_local const std::unique_ptr<SpareNodes, decltype(close)> closer(this);
  }

  void* first_ = nullptr;
#ifdef __SANITIZE_ADDRESS__
  int room_ = 0;  // reuse would hide a use after free
#else
  int room_ = 4096;  // about a megabyte
#endif
};

thread_local constinit SpareNodes spare_nodes;
constinit std::atomic<int64_t> total_realized = 0;

}  // namespace

bool is_symbolic(const Primitive& primitive) {
  return !is_constant(primitive.shape) || !is_constant(primitive.attributes.offsets);
}

std::optional<Dim> known_value(const Primitive& primitive) {
  if (primitive.op == Op::Constant && is_integer(primitive.dtype)) {
    return from_bits(primitive.attributes.bits, primitive.dtype).to<int64_t>();
  }
  return primitive.op == Op::Size ? std::optional(primitive.attributes.offsets[0]) : std::nullopt;
}

int64_t bytes_of(const Primitive& primitive) {
  return primitive.shape.numel().value() * size_of(primitive.dtype);
}

int64_t bytes_realized() { return total_realized.load(std::memory_order_relaxed); }

// Dead nodes are threaded into a list, since recursing down a long chain would overflow the stack.
void NodeRef::drop(Node* node) noexcept {
  Node* dead = nullptr;
  const auto let_go = [&dead](Node* held) {
    const bool is_alone = held->references() == 1 && !held->has_weak_ref_;
    if (is_alone || held->references_.fetch_sub(1, std::memory_order_acq_rel) == 1) {
      held->next_dead_ = std::exchange(dead, held);
    }
  };
  let_go(node);
  while (dead != nullptr) {
    Node* last = std::exchange(dead, dead->next_dead_);
    for (NodeRef& operand : last->operands_) {
      let_go(operand.release());
    }
    if (last->has_weak_ref_) {
      last->buffer_ = {};
    }
    last->leave();
  }
}

void Node::leave() noexcept {
  if (!has_weak_ref_ || is_left_.exchange(true, std::memory_order_acq_rel)) {
    this->~Node();
    spare_nodes.give(this);
  }
}

WeakRef::WeakRef(Node& node) : node_(&node) {
  expect(!std::exchange(node.has_weak_ref_, true), "a node has one WeakRef");
  node.largest_input_bytes_ = bytes_of(node);
}

void WeakRef::Release::operator()(Node* node) const noexcept { node->leave(); }

bool WeakRef::has_expired() const { return node_->references() == 0 || !node_->is_pending(); }

NodeRef WeakRef::lock() const {
  for (int count = node_->references(); count != 0 && node_->is_pending();) {
    if (node_->references_.compare_exchange_weak(count, count + 1, std::memory_order_acquire)) {
      return NodeRef::adopt(node_.get());
    }
  }
  return {};
}

NodeRef Node::make(Primitive primitive, std::vector<NodeRef> operands) {
  NodeRef node = NodeRef::adopt(new (spare_nodes.take()) Node(std::move(primitive)));
  thread_local constinit int64_t made = 0;
  node->serial_ = ++made;
  node->traced_ = node->op == Op::Buffer || is_symbolic(*node);
  node->portable_ = node->op != Op::Buffer && node->op != Op::Copy;
  bool has_recorded_operand = false;
  for (const NodeRef& operand : operands) {
    has_recorded_operand |= is_recorded(*operand);
    node->portable_ &= operand->is_portable() || operand->is_host_scalar();
    node->depth_ = std::max(node->depth_, operand->depth() + 1);
    node->traced_ |= operand->traced_;
    const Buffer* buffer = operand->buffer();
    node->largest_input_bytes_ =
        std::max(node->largest_input_bytes_,
                 buffer != nullptr ? buffer->storage_bytes : operand->largest_input_bytes_);
  }
  node->operands_ = std::move(operands);
  if (has_recorded_operand) {
    record(node);
  }
  return node;
}

NodeRef Node::make(DType dtype, Shape shape, Buffer buffer, Device device) {
  NodeRef node =
      NodeRef::adopt(new (spare_nodes.take()) Node({Op::Buffer, dtype, device, std::move(shape)}));
  node->realize(std::move(buffer));
  return node;
}

void Node::rethrow_failure() const {
  if (state() == State::Failed) {
    std::rethrow_exception(failure_);
  }
}

void Node::realize(Buffer buffer) {
  expect(is_pending(), "a node's cell is set once");
  buffer_ = std::move(buffer);
  if (buffer_.storage_bytes == 0) {
    buffer_.storage_bytes = bytes_of(*this);
    if (buffer_.storage_bytes >= kNotableBytes) {
      total_realized.fetch_add(buffer_.storage_bytes, std::memory_order_relaxed);
    }
  }
  state_.store(State::Realized, std::memory_order_release);
  operands_.clear();
}

void Node::set_failure(std::exception_ptr failure) {
  expect(is_pending(), "a node's cell is set once");
  failure_ = std::move(failure);
  state_.store(State::Failed, std::memory_order_release);
  operands_.clear();
}

}  // namespace frit::graph
