/// A nest's body and indices, evaluated for one vector of neighbouring positions.
#pragma once

#include <set>
#include <vector>

#include "codegen/kernel/frame.h"

namespace frit::codegen {

class Point {
 public:
  /// `at` holds the position of the first lane on each axis. Without `count` every lane is in use.
  Point(Builder& builder, const LoopNest& nest, std::vector<Value> at, Value count = {})
      : builder_(&builder),
        nest_(&nest),
        at_(std::move(at)),
        count_(count),
        steps_(nest.body.size()) {}

  int lanes() const { return nest_->loops.lanes; }
  bool is_full() const { return !count_; }
  Value position(int axis) const { return at_[axis]; }
  void move(int axis, Value position) { at_[axis] = position; }
  /// Promises that none of these is negative in any lane. The set must outlive the point.
  void assume(const std::set<Index>& conditions) { assumed_ = &conditions; }
  /// Whether an index moves evenly across the lanes, and depends on no loaded value.
  bool is_linear(const Index& index) const;
  /// With `all_lanes` it gives every lane's value, and otherwise the first lane's.
  Value value_of(const Index& index, bool all_lanes) const;

  /// A step that has been evaluated. It is a scalar if it is the same in every lane.
  Value operator[](int step) const { return steps_[step]; }
  Value result() const { return steps_[nest_->results[0]]; }
  void set(int step, Value value) { steps_[step] = value; }
  /// Those that the step needs must have been evaluated. `location` is that of a load.
  void evaluate(int step, const Location& location);

  /// The offset of the first lane, where the lanes are evenly spaced.
  Value first_offset(const Location& location) const;
  /// For memory that the stage also writes.
  Value load(const Location& location, DType dtype) const;
  void store(const Location& location, Value value, Value mask = {}) const;
  /// Lets later loads of the same place take the value from its register, if it is in reach.
  void remember(const Location& location, Value value) const;
  /// A reduction's `total`, with this point's term.
  Value added_to(Value total, DType dtype) const;
  /// `spare` in the lanes that are not in use.
  Value or_else(Value value, Value spare) const;
  /// Writes the operand of a Check to `buffer` if it is outside its range.
  void report(const Expr& check, int buffer) const;

 private:
  struct Access {
    Value offset;
    ActiveLanes active;
    int lanes = 1;
  };

  /// The distance between lanes, if it is even.
  std::optional<int64_t> stride_of(const Index& index) const;
  Value value_of(const schedule::Atom& atom, bool all_lanes) const;
  Value holds(const std::vector<Index>& guard) const;
  Value in_use() const;
  Access access(const Location& location, Value mask) const;
  /// The operand of a Check, counted from the start of its axis.
  Value wrapped(const Expr& check) const;
  Value fails(const Expr& check) const;

  Builder* builder_;
  const LoopNest* nest_;
  std::vector<Value> at_;
  Value count_;
  std::vector<Value> steps_;
  const std::set<Index>* assumed_ = nullptr;
};

/// The condition that holds where this one fails.
inline Index opposite_of(const Index& condition) { return condition * -1 - 1; }
/// Exactly these bits, in the storage type.
Value constant_of(Builder& builder, graph::Bits bits, DType dtype);
Value combine(graph::Op combiner, DType dtype, Value a, Value b);
/// One term of a product, which is fused for floats, or one word of terms.
Value multiply_add(const LoopNest& product, Value a, Value b, Value sum);

}  // namespace frit::codegen
