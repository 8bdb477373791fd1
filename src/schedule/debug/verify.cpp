#include "schedule/debug/verify.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "graph/ir/fail.h"
#include "schedule/backend.h"
#include "schedule/layout/layout_choice.h"
#include "schedule/layout/loop_order.h"

namespace frit::schedule {
namespace {

bool has_its_operands(const Body& body, const Expr& expr) {
  using enum graph::Op;
  const graph::OpInfo& info = graph::info(expr.op);
  if (std::ssize(expr.operands) != info.arity) {
    return false;
  }
  const DType dtype = body[expr.operands.back()].dtype;
  const auto alike = std::span(expr.operands).subspan(expr.op == Select ? 1 : 0);
  return std::ranges::all_of(alike, [&](int step) { return body[step].dtype == dtype; }) &&
         (expr.op == Cast || expr.op == Bitcast ||
          expr.dtype == (info.gives_bool ? DType::Bool : dtype));
}

class Verifier {
 public:
  Verifier(const Pass& pass, const Schedule& schedule)
      : pass_(pass),
        schedule_(schedule),
        pipeline_(schedule.pipeline),
        positions_(pipeline_.positions()),
        readers_(pipeline_.readers()),
        members_(pipeline_.stages().size()) {}

  void run() {
    check_graph();
    check_clusters();
    for (int place = 0; const int id : pipeline_.order()) {
      subject_ = pipeline_.stage(id).value;
      require(positions_[id] == place++, "its stage is in the order twice");
      require(pipeline_.producer(subject_) == id, "its stage is not its producer");
      check_nest(pipeline_.stage(id));
      check_value(pipeline_.stage(id));
      check_operands(id);
    }
    for (subject_ = 0; subject_ < std::ssize(readers_); ++subject_) {
      const ValueInfo& value = pipeline_.value(subject_);
      require(value.output() == kAbsent || value.shape.numel() == 0 ||
                  pipeline_.producer(subject_) != kAbsent,
              "no stage computes this output");
    }
    check_plan();
  }

 private:
  void require(bool holds, std::string_view fault) const {
    if (!holds) {
      internal_error(fmt::format("after the pass {}: {}{}", pass_.name,
                                 subject_ == kAbsent ? "" : fmt::format("v{}: ", subject_), fault));
    }
  }

  bool has_run(void (*earlier)(Schedule&)) const {
    const std::span<const Pass> passes = backend_of(schedule_.target).passes;
    return std::ranges::find(passes, earlier, &Pass::run) <=
           std::ranges::find(passes, pass_.run, &Pass::run);
  }

  void check_graph() const {
    const graph::Graph& graph = schedule_.graph;
    for (int id = 0; id < graph.size(); ++id) {
      for (const int operand : graph[id].operands) {
        require(operand >= 0 && operand < id, "an instruction comes before its operand");
      }
    }
    for (const auto& [id, strides] : graph.outputs) {
      require(id >= 0 && id < graph.size() && strides.size() == graph[id].shape.size(),
              "an output does not match its instruction");
    }
  }

  void check_nest(const LoopNest& nest) const {
    Body rebuilt;
    for (const Expr& expr : nest.body.exprs) {
      require(std::ranges::all_of(expr.operands, [&](int step) { return step < rebuilt.size(); }),
              "a step comes before its operand");
      require(rebuilt[rebuilt.add(expr)].axes == expr.axes && (expr.axes & ~nest.all_axes()) == 0,
              "a step varies with other axes than it says");
      require(expr.kind != Expr::Kind::Apply || has_its_operands(nest.body, expr),
              "a step has too few or too many operands, or ones of another dtype");
    }
    const auto is_step = [&](int step) { return step >= 0 && step < nest.body.size(); };
    require(!nest.results.empty() && std::ranges::all_of(nest.results, is_step) &&
                std::ranges::all_of(nest.checks, is_step),
            "a result is no step of the body");
    const AxisSet kept = bit(nest.rank() - std::popcount(nest.reduced())) - 1;
    require(nest.reduced() == (nest.all_axes() & ~kept), "its reduced axes are not the last");
    if (nest.is<Contract>()) {
      require((nest.body[nest.results[0]].axes & nest.columns()) == 0 &&
                  (nest.body[nest.results[1]].axes & nest.rows()) == 0,
              "an operand varies along the other's side");
    }
    const std::vector<int>& order = nest.loops.order;
    for (int axis = 0; has_loops_ && axis < nest.rank(); ++axis) {
      require(std::ranges::count(order, axis) == 1 || nest.extents[axis] == 1,
              "it has no loops, or they do not walk each axis once");
    }
    require(nest.loops.vector_axis == kAbsent ||
                (!order.empty() && nest.loops.vector_axis == order.back()),
            "its vector axis is not the innermost");
  }

  void check_value(const Stage& stage) const {
    const ValueInfo& value = pipeline_.value(stage.value);
    check_access(stage.value, stage.destination(), !stage.is<Sort>());
    require(stage.is<Scatter>() || stage.is<Sort>() || stage.partials() != nullptr ||
                std::ranges::equal(value.shape, std::span(stage.extents).first(value.shape.size())),
            "its stage does not cover it");
    require(!stage.is<Map>() || stage.body[stage.results[0]].dtype == value.dtype,
            "its stage gives another dtype");
    require(value.layout ? value.layout->axes.size() == value.shape.size() : !has_layouts_,
            "it has no layout, or one with other axes");
  }

  /// The range of an affine index is exact, unless a loaded value is part of it.
  void check_access(int value, std::span<const Index> coordinates, bool always_happens) const {
    const ValueInfo& info = pipeline_.value(value);
    require(coordinates.size() == info.shape.size(), "an access has too few or too many indices");
    for (size_t axis = 0; always_happens && info.input() == kAbsent && axis < coordinates.size();
         ++axis) {
      if (const Index& index = coordinates[axis];
          index.is_affine() && (index.axes() & kAnyLoaded) == 0) {
        require(!provably_at_most(index.range().low, -1) &&
                    !provably_at_most(info.shape[axis], index.range().high),
                "an access is out of bounds");
      }
    }
  }

  void check_operands(int id) const {
    const Stage& stage = pipeline_.stage(id);
    for (const Expr& expr : stage.body.exprs) {
      if (expr.kind == Expr::Kind::Load) {
        const DType stored = pipeline_.value(expr.value).dtype;
        require(expr.terms == 1 ? expr.dtype == stored
                                : size_of(expr.dtype) == expr.terms * size_of(stored),
                "it loads another dtype");
        check_access(expr.value, expr.index, expr.guard.empty());
      }
    }
    std::vector<int> operands = stage.operands();
    if (const int replaced = pipeline_.value(stage.value).replaces; replaced != kAbsent) {
      operands.push_back(replaced);
      require(readers_[replaced].empty() || positions_[readers_[replaced].back()] <= positions_[id],
              "it overwrites a value that is still to be read");
    }
    for (const int operand : operands) {
      if (pipeline_.value(operand).input() != kAbsent) {
        continue;
      }
      const int producer = pipeline_.producer(operand);
      require(producer != kAbsent, "no stage computes an operand");
      const auto& [cluster, member] = members_[producer];
      require(positions_[producer] < positions_[id] ||
                  (member != nullptr && member->phase == Phase::Carried),
              "it runs before an operand is computed");
      require(member == nullptr || member->home != Home::Tile || cluster == members_[id].first,
              "it reads a tile of another cluster");
    }
  }

  void check_clusters() {
    std::vector<int> order;
    for (const Cluster& cluster : schedule_.clusters) {
      for (const Member& member : cluster.members) {
        order.push_back(member.stage);
        members_[member.stage] = {&cluster, &member};
        check_member(cluster, member);
      }
      subject_ = kAbsent;
      for (const TileAxis& axis : cluster.axes) {
        require(!provably_at_most(axis.size, 0) && !provably_at_most(axis.chunk + 1, axis.size),
                "a tile is empty, or longer than its chunk");
      }
      int covered = 0;
      for (const Section& section : cluster.loops.sections) {
        require(section.first == covered, "the sections do not follow one another");
        covered += section.count;
        std::ranges::for_each(section.checks, [&](const LoopNest& nest) { check_nest(nest); });
      }
      require(covered == 0 || covered == std::ssize(cluster.members), "a member has no section");
    }
    require(order.empty() || order == pipeline_.order(),
            "the clusters' members are not the pipeline's order");
  }

  void check_member(const Cluster& cluster, const Member& member) {
    const Stage& stage = pipeline_.stage(member.stage);
    const ValueInfo& value = pipeline_.value(subject_ = stage.value);
    require(std::ssize(member.spans) == stage.rank(), "it has no span for some axis");
    require(member.home != Home::Tile || (value.output() == kAbsent && value.replaces == kAbsent),
            "it needs memory, and has only a tile");
    require((member.home == Home::Accumulator) == (stage.partials() != nullptr),
            "its home does not match its partial results");
    for (int axis = 0; axis < stage.rank(); ++axis) {
      const int along = member.spans[axis].tile_axis;
      require(along < std::ssize(cluster.axes), "a span names no axis of its cluster");
      require(along == kAbsent || !cluster.axes[along].is_cut() ||
                  (has(stage.reduced(), axis) ? cluster.axes[along].reduces
                                              : has(stage.independent_axes(), axis)),
              "its tiles cut an axis whose positions depend on each other");
    }
  }

  void check_plan() {
    const BufferPlan& plan = schedule_.plan;
    for (int place = 0; !plan.slot_of.empty() && place < std::ssize(schedule_.clusters); ++place) {
      for (const Member& member : schedule_.clusters[place].members) {
        std::vector<int> touched = pipeline_.stage(member.stage).operands();
        touched.push_back(subject_ = pipeline_.stage(member.stage).value);
        for (const int value : touched) {
          const int producer = pipeline_.producer(value);
          const int slot = plan.slot_of[value];
          require(slot == kAbsent
                      ? producer != kAbsent && members_[producer].second->home == Home::Tile
                      : !plan.slots[slot].is_temporary() ||
                            (plan.slots[slot].first <= place && place <= plan.slots[slot].last),
                  "it touches a value that has no memory at that time");
        }
      }
    }
    // At the sizes' hints. Each slot meets those that are still live when it starts.
    const auto begin_of = [](const Slot* slot) { return size_hint(slot->arena_offset); };
    const auto end_of = [](const Slot* slot) {
      return size_hint(slot->arena_offset + slot->bytes);
    };
    std::vector<const Slot*> live;
    for (const Slot& slot : plan.slots) {
      if (slot.is_temporary() && size_hint(slot.bytes) > 0) {
        subject_ = slot.values[0];
        std::erase_if(live, [&](const Slot* other) { return other->last < slot.first; });
        for (const Slot* other : live) {
          require(end_of(other) <= begin_of(&slot) || end_of(&slot) <= begin_of(other),
                  "it shares bytes of the arena with a value that is live");
        }
        require(end_of(&slot) <= size_hint(plan.arena_bytes), "it lies outside the arena");
        live.push_back(&slot);
      }
    }
  }

  const Pass& pass_;
  const Schedule& schedule_;
  const Pipeline& pipeline_;
  const bool has_layouts_ = has_run(choose_layouts);
  const bool has_loops_ = has_run(choose_all_loops);
  const std::vector<int> positions_;
  const std::vector<std::vector<int>> readers_;
  /// For each stage, once there are clusters.
  std::vector<std::pair<const Cluster*, const Member*>> members_;
  /// The value that is being looked at.
  int subject_ = kAbsent;
};

}  // namespace

void verify(const Pass& pass, const Schedule& schedule) { Verifier(pass, schedule).run(); }

}  // namespace frit::schedule
