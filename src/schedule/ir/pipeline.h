/// Stages, the values that they compute, and the few edits through which passes change them.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "schedule/ir/layout.h"
#include "schedule/ir/loop_nest.h"

namespace frit::schedule {

/// A loop nest with a place in a pipeline.
struct Stage : LoopNest {
  int value = kAbsent;
  /// Values of one bool, which an earlier kernel computes. If the first is true, the stage's kernel
  /// does not run. If the second is, the kernel takes no shortcuts (attention/shortcuts.h and
  /// cpu/words.h).
  int cancelled_if = kAbsent;
  int careful_if = kAbsent;
  /// The graph's instructions that it computes.
  std::vector<int> instructions = {};

  /// The values that it loads or tests, some perhaps more than once.
  std::vector<int> operands() const;
  bool needs(int other) const {
    return other == cancelled_if || other == careful_if || loads(other);
  }
};

/// Stages name values by their place in a table, so giving one another layout is one edit.
struct ValueInfo {
  struct Temporary {};
  /// The right operand of a contraction, in vectors that lie one after another along K.
  struct Packed {};
  /// It is a flat span, which loads index by address.
  struct Input {
    int number = 0;
  };
  struct Output {
    int number = 0;
  };
  /// It must end up in the memory of another value, which is an input.
  struct Store {
    int target = 0;
  };

  std::variant<Temporary, Packed, Input, Output, Store> role = Temporary();
  DType dtype = DType::Float32;
  /// Without axes of one element.
  Shape shape = {};
  /// As a slot. Its order of axes holds for a tile too.
  std::optional<Layout> layout = std::nullopt;
  int instruction = kAbsent;
  /// The value that this one overwrites, in the same memory, once all else has read it.
  int replaces = kAbsent;
  /// The user asked for a buffer here, or a later kernel tests it.
  bool pinned = false;
  /// It is the same in every run.
  bool is_constant = false;

  // Each is kAbsent in the other roles.
  int input() const { return number_in(&Input::number); }
  int output() const { return number_in(&Output::number); }
  int stored_to() const { return number_in(&Store::target); }
  bool is_packed() const { return std::holds_alternative<Packed>(role); }
  Dim bytes() const { return shape.numel() * size_of(dtype); }

 private:
  template <typename Role>
  int number_in(int Role::* field) const {
    const Role* own = std::get_if<Role>(&role);
    return own == nullptr ? kAbsent : own->*field;
  }
};

/// A run-time test of an index.
struct IndexCheck {
  int instruction = kAbsent;
  Dim extent = 0;
  /// The test is of the start of a run, whose last position is this much further on.
  Dim span = 0;
};

struct Dataflow;

/// Its edits keep each value's producer, the order and the dataflow in step with the stages. An
/// edit may move all stages and values, so hold their numbers across one, and no reference.
class Pipeline {
 public:
  const Stage& stage(int id) const { return stages_[id]; }
  const ValueInfo& value(int id) const { return values_[id]; }
  const ValueInfo& result_of(int id) const { return values_[stages_[id].value]; }
  /// The stage that computes a value, or kAbsent.
  int producer(int of_value) const { return producers_[of_value]; }
  /// Also those that no longer run.
  std::span<const Stage> stages() const { return stages_; }
  std::span<const ValueInfo> values() const { return values_; }
  std::span<const IndexCheck> checks() const { return checks_; }
  /// The stages that run, each after those that it needs.
  const std::vector<int>& order() const { return order_; }

  /// For each value, the stages of the order that need it, in that order.
  std::vector<std::vector<int>> readers() const;
  /// For each stage, its place in the order.
  std::vector<int> positions() const;
  /// Whether nothing asks for the value's memory, or shares it.
  bool is_temporary(int id) const;
  Index address(int of_value, std::span<const Index> coordinates) const;
  /// In the load's own elements, which may be words.
  Index address(const Expr& load) const { return address(load.value, load.index) / load.terms; }
  AddressOf addresses() const;
  Index destination(const Stage& of) const { return address(of.value, of.destination()); }
  /// It needs every layout, and holds until the next edit.
  const Dataflow& flow() const;

  int add_value(ValueInfo added);
  int add_check(IndexCheck added);
  /// Adds a stage that computes `result`, just before another, or last if that is kAbsent.
  int insert_before(int next, LoopNest nest, int result);
  int insert_after(int previous, LoopNest nest, int result);
  void remove(int id);
  /// The same stages in another order.
  void reorder(std::vector<int> ids);
  /// The stage computes another value from now on.
  void redirect(int id, int result);
  /// Moves a step, and all that it needs, to a new Map just before its stage, which loads that
  /// instead. The Map has only the axes that the step varies with. Its value has no layout.
  int extract(int id, int step);
  /// The same for a copy that is laid out with the stage's axes nested as in `axes`.
  int extract_copy(int id, int step, std::span<const int> axes);
  /// The opposite: each load of a Map's value that has no guard becomes that Map's steps. The Map
  /// goes once nothing reads it.
  void inline_value(int id, int of_value);
  /// For any other change, but that of a stage's `value`.
  Stage& edit_stage(int id);
  ValueInfo& edit_value(int id);

 private:
  std::vector<Stage> stages_;
  std::vector<ValueInfo> values_;
  std::vector<int> producers_;
  std::vector<IndexCheck> checks_;
  std::vector<int> order_;
  mutable std::shared_ptr<const Dataflow> flow_;
};

/// Adds, before `next`, a stage that gives one bool: whether the result of a Map is true at any
/// point, or else the value `earlier`, if there is one.
int insert_any(Pipeline& pipeline, int next, LoopNest map, int instruction, int earlier);

}  // namespace frit::schedule
