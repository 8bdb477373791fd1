#include "schedule/memory/in_place.h"

#include <algorithm>
#include <set>
#include <utility>

#include "graph/ir/shape.h"
#include "schedule/lower/early_checks.h"

namespace frit::schedule {
namespace {

/// The load that is all that a Map does, if there is one.
const Expr* copied_by(const Stage& stage) {
  const bool copies = stage.kind == Stage::Kind::Map && stage.body.size() == 1 &&
                      stage.body[0].kind == Expr::Kind::Load && stage.body[0].guard.empty();
  return copies ? &stage.body[0] : nullptr;
}

/// The load with which a scatter's base is copied, if it is a plain copy.
const Expr* base_of(const Pipeline& pipeline, const Stage& stage) {
  const int base = pipeline.values[stage.value].replaces;
  return base == kAbsent ? nullptr : copied_by(pipeline.stages[pipeline.values[base].producer]);
}

/// Keeps the order, but holds a scatter back until the other readers of its base have run, unless
/// they need its result. Stores go last.
void delay_writers(Pipeline& pipeline) {
  const std::vector<int> old = pipeline.order;
  const std::vector<int> position = pipeline.positions();
  const std::vector<std::vector<int>> readers = pipeline.readers();
  std::vector<std::vector<int>> followers(old.size());
  std::vector<std::vector<int>> patient(old.size());
  std::vector<int> needs(old.size());
  std::vector<int> wishes(old.size());
  for (int place = 0; place < std::ssize(old); ++place) {
    const Stage& stage = pipeline.stages[old[place]];
    for (const int reader : readers[stage.value]) {
      followers[place].push_back(position[reader]);
      ++needs[position[reader]];
    }
    if (const int base = pipeline.values[stage.value].replaces; base != kAbsent) {
      followers[position[pipeline.values[base].producer]].push_back(place);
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
    const bool stores = pipeline.values[pipeline.stages[old[place]].value].stored_to != kAbsent;
    return std::pair(stores ? 2 : std::min(wishes[place], 1), place);
  };
  std::set<std::pair<int, int>> ready;
  for (int place = 0; place < std::ssize(old); ++place) {
    if (needs[place] == 0) {
      ready.insert(key(place));
    }
  }
  pipeline.order.clear();
  while (!ready.empty()) {
    const int place = ready.extract(ready.begin()).value().second;
    pipeline.order.push_back(old[place]);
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
}

class InPlace {
 public:
  InPlace(Pipeline& pipeline, const graph::Graph& graph) : pipeline_(pipeline), graph_(graph) {
    for (const ValueInfo& value : pipeline.values) {
      if (value.stored_to != kAbsent) {
        store_targets_.insert(value.stored_to);
      }
    }
  }

  void run() {
    failed_ = check_before_stores(pipeline_);
    rewrite_order([&](int stage) { return separate_store(stage); });
    delay_writers(pipeline_);
    readers_ = pipeline_.readers();
    position_ = pipeline_.positions();
    rewrite_order([&](int stage) { return overwrite_base(stage); });
    rewrite_order([&](int stage) { return separate_store(stage); });
    std::ranges::stable_partition(
        pipeline_.order, [&](int stage) { return written_by(stage).stored_to == kAbsent; });
    for (const int stage : pipeline_.order) {
      aim_store(stage);
    }
    std::erase_if(pipeline_.order, [&](int stage) { return dropped_.contains(stage); });
  }

 private:
  ValueInfo& written_by(int stage) { return pipeline_.values[pipeline_.stages[stage].value]; }

  /// `edit` may return a new stage, which then runs before the one that it was given.
  void rewrite_order(const std::function<int(int)>& edit) {
    for (const int stage : std::exchange(pipeline_.order, {})) {
      if (const int added = edit(stage); added != kAbsent) {
        pipeline_.order.push_back(added);
      }
      pipeline_.order.push_back(stage);
    }
  }

  int storage_of(int value) const {
    const auto known = storage_.find(value);
    return known == storage_.end() ? value : known->second;
  }

  /// Afterwards a store reads no store's target, but for the very element that it writes.
  int separate_store(int id) {
    const Stage& stage = pipeline_.stages[id];
    const int target = written_by(id).stored_to;
    const auto is_hazard = [&](const Expr& expr) {
      return expr.kind == Expr::Kind::Load && store_targets_.contains(storage_of(expr.value)) &&
             (storage_of(expr.value) != target ||
              pipeline_.address(expr) != pipeline_.destination(stage));
    };
    if (target == kAbsent || std::ranges::none_of(stage.body.exprs, is_hazard)) {
      return kAbsent;
    }
    return pipeline_.extract(id, stage.results[0]);
  }

  void aim_store(int id) {
    ValueInfo& value = written_by(id);
    if (value.stored_to == kAbsent) {
      return;
    }
    const Expr* source = copied_by(pipeline_.stages[id]);
    if (source != nullptr && storage_of(source->value) == value.stored_to) {
      dropped_.insert(id);
      return;
    }
    int last = value.stored_to;
    while (replaced_by_.contains(last)) {
      last = replaced_by_[last];
    }
    value.replaces = last;
    pipeline_.stages[id].cancelled_if = failed_;
  }

  /// The layout in which `copy` finds each element of an input where it would write it.
  std::optional<Layout> layout_over_input(const Stage& copy, const Expr& load) const {
    const ValueInfo& input = pipeline_.values[load.value];
    const graph::Input& given = graph_.inputs[input.input];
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
    const ValueInfo& base = pipeline_.values[load.value];
    std::optional<Layout> layout = base.layout;
    if (base.input != kAbsent) {
      layout = layout_over_input(copy, load);
      if (!layout) {
        return false;
      }
    } else if (base.shape != value.shape || load.index != copy.destination()) {
      return false;
    }
    if (value.output != kAbsent &&
        (store_targets_.contains(storage_of(load.value)) || (layout && layout != value.layout))) {
      return false;
    }
    value.layout = layout ? layout : value.layout;
    return true;
  }

  int overwrite_base(int id) {
    Stage& stage = pipeline_.stages[id];
    const Expr* load = base_of(pipeline_, stage);
    if (load == nullptr) {
      return kAbsent;
    }
    const int base = load->value;
    const int copy = pipeline_.values[written_by(id).replaces].producer;
    // What the scatter reads of its base is read beforehand, which its indices cannot be.
    const bool reads_base = stage.loads(base);
    const int cancelled_if = store_targets_.contains(storage_of(base)) ? failed_ : kAbsent;
    const bool precedes_a_check =
        cancelled_if != kAbsent && position_[pipeline_.values[failed_].producer] > position_[id];
    if (precedes_a_check || replaced_by_.contains(base) ||
        pipeline_.values[base].output != kAbsent ||
        position_[readers_[base].back()] > position_[id] ||
        (reads_base && indices_read(stage, base)) ||
        !adopt_layout(written_by(id), pipeline_.stages[copy], *load)) {
      return kAbsent;
    }
    dropped_.insert(copy);
    stage.cancelled_if = cancelled_if;
    written_by(id).replaces = base;
    replaced_by_[base] = stage.value;
    storage_[stage.value] = storage_of(base);
    return reads_base ? pipeline_.extract(id, stage.results[0]) : kAbsent;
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
  std::set<int> dropped_;
  std::vector<std::vector<int>> readers_;
  std::vector<int> position_;
  std::unordered_map<int, int> replaced_by_;
  /// For the values that took over another's memory, the first to have it.
  std::unordered_map<int, int> storage_;
};

}  // namespace

void run_in_place(Pipeline& pipeline, const graph::Graph& graph) { InPlace(pipeline, graph).run(); }

}  // namespace frit::schedule
