#include "schedule/memory/in_place.h"

#include <algorithm>
#include <set>
#include <utility>

#include "graph/ir/shape.h"
#include "schedule/memory/early_checks.h"

namespace frit::schedule {
namespace {

/// The load that is all that a Map does, if there is one.
const Expr* copied_by(const Stage& stage) {
  const bool copies = stage.is<Map>() && stage.body.size() == 1 &&
                      stage.body[0].kind == Expr::Kind::Load && stage.body[0].guard.empty();
  return copies ? &stage.body[0] : nullptr;
}

/// The load with which a scatter's base is copied, if it is a plain copy.
const Expr* base_of(const Pipeline& pipeline, const Stage& stage) {
  const int base = pipeline.value(stage.value).replaces;
  return base == kAbsent ? nullptr : copied_by(pipeline.stage(pipeline.producer(base)));
}

/// Keeps the order, but holds a scatter back until the other readers of its base have run, unless
/// they need its result. Stores go last.
void delay_writers(Pipeline& pipeline) {
  const std::vector<int> old = pipeline.order();
  const std::vector<int> position = pipeline.positions();
  const std::vector<std::vector<int>> readers = pipeline.readers();
  std::vector<std::vector<int>> followers(old.size());
  std::vector<std::vector<int>> patient(old.size());
  std::vector<int> needs(old.size());
  std::vector<int> wishes(old.size());
  for (int place = 0; place < std::ssize(old); ++place) {
    const Stage& stage = pipeline.stage(old[place]);
    for (const int reader : readers[stage.value]) {
      followers[place].push_back(position[reader]);
      ++needs[position[reader]];
    }
    if (const int base = pipeline.value(stage.value).replaces; base != kAbsent) {
      followers[position[pipeline.producer(base)]].push_back(place);
      ++needs[place];
    }
    if (const Expr* base = base_of(pipeline, stage)) {
      for (const int reader : readers[base->value]) {
        if (reader != old[place]) {
          patient[position[reader]].push_back(place);
          ++wishes[place];
        }
      }
    }
  }
  const auto key = [&](int place) {
    const bool stores = pipeline.result_of(old[place]).stored_to() != kAbsent;
    return std::pair(stores ? 2 : std::min(wishes[place], 1), place);
  };
  std::set<std::pair<int, int>> ready;
  for (int place = 0; place < std::ssize(old); ++place) {
    if (needs[place] == 0) {
      ready.insert(key(place));
    }
  }
  std::vector<int> order;
  while (!ready.empty()) {
    const int place = ready.extract(ready.begin()).value().second;
    order.push_back(old[place]);
    for (const int waiting : patient[place]) {
      const bool was_ready = ready.erase(key(waiting)) != 0;
      --wishes[waiting];
      if (was_ready) {
        ready.insert(key(waiting));
      }
    }
    for (const int follower : followers[place]) {
      if (--needs[follower] == 0) {
        ready.insert(key(follower));
      }
    }
  }
  pipeline.reorder(std::move(order));
}

class InPlace {
 public:
  InPlace(Pipeline& pipeline, const graph::Graph& graph) : pipeline_(pipeline), graph_(graph) {
    for (const ValueInfo& value : pipeline.values()) {
      if (value.stored_to() != kAbsent) {
        store_targets_.insert(value.stored_to());
      }
    }
  }

  void run() {
    failed_ = check_before_stores(pipeline_);
    for_each_stage(&InPlace::separate_store);
    delay_writers(pipeline_);
    readers_ = pipeline_.readers();
    position_ = pipeline_.positions();
    for_each_stage(&InPlace::overwrite_base);
    for_each_stage(&InPlace::separate_store);
    std::vector<int> order = pipeline_.order();
    std::ranges::stable_partition(
        order, [&](int stage) { return pipeline_.result_of(stage).stored_to() == kAbsent; });
    pipeline_.reorder(std::move(order));
    for_each_stage(&InPlace::aim_store);
  }

 private:
  ValueInfo& written_by(int stage) { return pipeline_.edit_value(pipeline_.stage(stage).value); }

  void for_each_stage(void (InPlace::*edit)(int)) {
    for (const int stage : std::vector(pipeline_.order())) {
      (this->*edit)(stage);
    }
  }

  int storage_of(int value) const {
    const auto known = storage_.find(value);
    return known == storage_.end() ? value : known->second;
  }

  /// Afterwards a store reads no store's target, but for the very element that it writes.
  void separate_store(int id) {
    const Stage& stage = pipeline_.stage(id);
    const int target = written_by(id).stored_to();
    const auto is_hazard = [&](const Expr& expr) {
      return expr.kind == Expr::Kind::Load && store_targets_.contains(storage_of(expr.value)) &&
             (storage_of(expr.value) != target ||
              pipeline_.address(expr) != pipeline_.destination(stage));
    };
    if (target != kAbsent && std::ranges::any_of(stage.body.exprs, is_hazard)) {
      pipeline_.extract(id, stage.results[0]);
    }
  }

  void aim_store(int id) {
    ValueInfo& value = written_by(id);
    if (value.stored_to() == kAbsent) {
      return;
    }
    const Expr* source = copied_by(pipeline_.stage(id));
    if (source != nullptr && storage_of(source->value) == value.stored_to()) {
      pipeline_.remove(id);
      return;
    }
    int last = value.stored_to();
    while (replaced_by_.contains(last)) {
      last = replaced_by_[last];
    }
    value.replaces = last;
    pipeline_.edit_stage(id).cancelled_if = failed_;
  }

  /// The layout in which `copy` finds each element of an input where it would write it.
  std::optional<Layout> layout_over_input(const Stage& copy, const Expr& load) const {
    const ValueInfo& input = pipeline_.value(load.value);
    const graph::Input& given = graph_.inputs[input.input()];
    const Shape& shape = graph_[input.instruction].shape;
    SymbolicStrides strides = graph::symbolic_row_major_strides(copy.extents);
    if (store_targets_.contains(load.value)) {
      strides.clear();
      for (int axis = 0; axis < shape.rank(); ++axis) {
        if (shape[axis] != 1) {
          strides.push_back(given.strides[axis]);
        }
      }
    } else if (!given.donated) {
      return std::nullopt;
    }
    if (strides.size() != copy.extents.size() || shape.numel() != copy.extents.numel()) {
      return std::nullopt;
    }
    const Layout layout = Layout::strided(copy.extents, strides);
    return layout.address(copy.destination()) == load.index[0] ? std::optional(layout)
                                                               : std::nullopt;
  }

  /// Whether the scatter's value can lie where its base does. If so, gives it the base's layout.
  bool adopt_layout(ValueInfo& value, const Stage& copy, const Expr& load) const {
    const ValueInfo& base = pipeline_.value(load.value);
    std::optional<Layout> layout = base.layout;
    if (base.input() != kAbsent) {
      layout = layout_over_input(copy, load);
      if (!layout) {
        return false;
      }
    } else if (base.shape != value.shape || load.index != copy.destination()) {
      return false;
    }
    if (value.output() != kAbsent &&
        (store_targets_.contains(storage_of(load.value)) || (layout && layout != value.layout))) {
      return false;
    }
    value.layout = layout ? layout : value.layout;
    return true;
  }

  void overwrite_base(int id) {
    Stage& stage = pipeline_.edit_stage(id);
    const Expr* load = base_of(pipeline_, stage);
    if (load == nullptr) {
      return;
    }
    const int base = load->value;
    const int copy = pipeline_.producer(written_by(id).replaces);
    // What the scatter reads of its base is read beforehand, which its indices cannot be.
    const bool reads_base = stage.loads(base);
    const int cancelled_if = store_targets_.contains(storage_of(base)) ? failed_ : kAbsent;
    const bool precedes_a_check =
        cancelled_if != kAbsent && position_[pipeline_.producer(failed_)] > position_[id];
    if (precedes_a_check || replaced_by_.contains(base) ||
        pipeline_.value(base).output() != kAbsent ||
        position_[readers_[base].back()] > position_[id] ||
        (reads_base && indices_read(stage, base)) ||
        !adopt_layout(written_by(id), pipeline_.stage(copy), *load)) {
      return;
    }
    pipeline_.remove(copy);
    stage.cancelled_if = cancelled_if;
    written_by(id).replaces = base;
    replaced_by_[base] = stage.value;
    storage_[stage.value] = storage_of(base);
    if (reads_base) {
      pipeline_.extract(id, stage.results[0]);
    }
  }

  /// An index that cannot fail is a Check too, though it is not among the stage's `checks`.
  static bool indices_read(const Stage& stage, int value) {
    return std::ranges::any_of(graph::first_axes(stage.body.size()), [&](int step) {
      return stage.body[step].kind == Expr::Kind::Check && stage.part(step, 0).loads(value);
    });
  }

  Pipeline& pipeline_;
  const graph::Graph& graph_;
  int failed_ = kAbsent;
  std::set<int> store_targets_;
  std::vector<std::vector<int>> readers_;
  std::vector<int> position_;
  std::unordered_map<int, int> replaced_by_;
  /// For the values that took over another's memory, the first to have it.
  std::unordered_map<int, int> storage_;
};

}  // namespace

void run_in_place(Schedule& schedule) { InPlace(schedule.pipeline, schedule.graph).run(); }

}  // namespace frit::schedule
