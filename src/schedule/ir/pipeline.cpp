#include "schedule/ir/pipeline.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "graph/ir/fail.h"
#include "schedule/ir/dependencies.h"

namespace frit::schedule {

std::vector<int> Stage::operands() const {
  std::vector<int> values = loaded_values();
  values.insert(values.end(), {cancelled_if, careful_if});
  std::erase(values, kAbsent);
  return values;
}

std::vector<std::vector<int>> Pipeline::readers() const {
  std::vector<std::vector<int>> readers(values_.size());
  for (const int id : order_) {
    for (const int operand : stages_[id].operands()) {
      if (readers[operand].empty() || readers[operand].back() != id) {
        readers[operand].push_back(id);
      }
    }
  }
  return readers;
}

std::vector<int> Pipeline::positions() const {
  std::vector<int> positions(stages_.size(), kAbsent);
  for (int position = 0; position < std::ssize(order_); ++position) {
    positions[order_[position]] = position;
  }
  return positions;
}

bool Pipeline::is_temporary(int id) const {
  const ValueInfo& info = values_[id];
  return info.output() == kAbsent && info.replaces == kAbsent && !info.pinned &&
         std::ranges::count(values_, id, &ValueInfo::replaces) == 0;
}

Index Pipeline::address(int of_value, std::span<const Index> coordinates) const {
  const std::optional<Layout>& layout = values_[of_value].layout;
  if (!layout) {
    internal_error("a value is addressed before it has a layout");
  }
  return layout->address(coordinates);
}

AddressOf Pipeline::addresses() const {
  return [this](const Expr& load) { return address(load); };
}

const Dataflow& Pipeline::flow() const {
  // A pipeline that was moved or copied still holds the dataflow of its source.
  if (!flow_ || &flow_->pipeline != this) {
    flow_ = std::make_shared<const Dataflow>(*this);
  }
  return *flow_;
}

int Pipeline::add_value(ValueInfo added) {
  flow_.reset();
  values_.push_back(std::move(added));
  producers_.push_back(kAbsent);
  return static_cast<int>(values_.size()) - 1;
}

int Pipeline::add_check(IndexCheck added) {
  checks_.push_back(std::move(added));
  return static_cast<int>(checks_.size()) - 1;
}

int Pipeline::insert_before(int next, LoopNest nest, int result) {
  flow_.reset();
  const auto id = static_cast<int>(stages_.size());
  stages_.push_back({std::move(nest), result});
  producers_[result] = id;
  order_.insert(next == kAbsent ? order_.end() : std::ranges::find(order_, next), id);
  return id;
}

int Pipeline::insert_after(int previous, LoopNest nest, int result) {
  const auto next = std::ranges::find(order_, previous) + 1;
  return insert_before(next == order_.end() ? kAbsent : *next, std::move(nest), result);
}

void Pipeline::remove(int id) {
  flow_.reset();
  std::erase(order_, id);
  int& producing = producers_[stages_[id].value];
  producing = producing == id ? kAbsent : producing;
}

void Pipeline::reorder(std::vector<int> ids) {
  expect(ids.size() == order_.size(), "a new order has the same stages");
  if (ids != order_) {
    flow_.reset();
    order_ = std::move(ids);
  }
}

void Pipeline::redirect(int id, int result) {
  producers_[std::exchange(edit_stage(id).value, result)] = kAbsent;
  producers_[result] = id;
}

int Pipeline::extract(int id, int step) {
  Stage& from = edit_stage(id);
  LoopNest part = from.alone(step);
  Expr load{.kind = Expr::Kind::Load, .dtype = from.body[step].dtype};
  load.index = from.positions(from.body[step].axes);
  const int result = load.value = add_value(
      {.dtype = load.dtype, .shape = part.extents, .instruction = result_of(id).instruction});
  // The checks on which the step depends go with it.
  Body moved;
  BodyCopier copier(from.body.exprs, moved);
  copier.copy(step);
  std::erase_if(from.checks, [&](int check) { return copier.has_copied(check); });
  from.body.exprs[step] = std::move(load);
  from.tidy_body();
  const int added = insert_before(id, std::move(part), result);
  stages_[added].instructions = stages_[id].instructions;
  return added;
}

int Pipeline::extract_copy(int id, int step, std::span<const int> axes) {
  const AxisSet own = stages_[id].body[step].axes;
  std::vector<int> nesting;
  for (const int axis : axes) {
    if (has(own, axis)) {
      nesting.push_back(std::popcount(own & (bit(axis) - 1)));
    }
  }
  const int copy = extract(id, step);
  values_.back().layout = Layout::dense(values_.back().shape, nesting);
  stages_[copy].instructions.clear();
  return copy;
}

void Pipeline::inline_value(int id, int of_value) {
  Stage& stage = edit_stage(id);
  const Stage& map = stages_[producer(of_value)];
  for (int step = stage.body.size() - 1; step >= 0; --step) {
    if (const Expr load = stage.body[step]; load.loads(of_value) && load.guard.empty()) {
      BodyCopier copier(map.body.exprs, stage.body, [&](Expr& copy) {
        substitute_axes(copy, [&](const Atom& atom) { return load.index[atom.variable]; });
        return kAbsent;
      });
      const int result = copier.copy(map.results[0]);
      stage.body.exprs[step] = stage.body[result];
    }
  }
  stage.tidy_body();
  if (is_temporary(of_value) && readers()[of_value].empty()) {
    remove(producer(of_value));
  }
}

Stage& Pipeline::edit_stage(int id) {
  flow_.reset();
  return stages_[id];
}

ValueInfo& Pipeline::edit_value(int id) {
  flow_.reset();
  return values_[id];
}

int insert_any(Pipeline& pipeline, int next, LoopNest map, int instruction, int earlier) {
  if (earlier != kAbsent) {
    const int load =
        map.body.add({.kind = Expr::Kind::Load, .dtype = DType::Bool, .value = earlier});
    map.results = {map.body.apply(graph::Op::Or, {map.results[0], load})};
  }
  if (map.rank() != 0) {
    map.kind = Reduce{map.all_axes(), graph::Op::Maximum};
  }
  return pipeline.insert_before(
      next, std::move(map),
      pipeline.add_value({.dtype = DType::Bool, .layout = Layout(), .instruction = instruction}));
}

}  // namespace frit::schedule
