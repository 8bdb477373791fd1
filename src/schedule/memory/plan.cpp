#include "schedule/memory/plan.h"

#include "graph/ir/shape.h"
#include "schedule/memory/arena.h"
#include "schedule/tiling/tile_axes.h"

namespace frit::schedule {
namespace {

class Planner {
 public:
  Planner(const Dataflow& flow, std::span<const Cluster> clusters, const graph::Graph& graph)
      : flow_(flow), values_(flow.pipeline.values()), clusters_(clusters), graph_(graph) {
    plan_.slot_of.assign(values_.size(), kAbsent);
  }

  BufferPlan run() && {
    for (int place = 0; place < std::ssize(clusters_); ++place) {
      for (const Member& member : clusters_[place].members) {
        touch_slots(member, place);
      }
    }
    for (int place = 0; place < std::ssize(clusters_); ++place) {
      for (const Member& member : clusters_[place].members) {
        reuse_donation(member, place);
      }
    }
    lay_out_arena();
    return std::move(plan_);
  }

 private:
  int slot_for(int value, int place) {
    const int storage = flow_.storage[value];
    if (plan_.slot_of[storage] == kAbsent) {
      plan_.slot_of[storage] = static_cast<int>(plan_.slots.size());
      plan_.slots.push_back({.values = {storage},
                             .input = values_[storage].input(),
                             .bytes = values_[storage].bytes(),
                             .first = place});
      if (Slot& slot = plan_.slots.back(); slot.input == kAbsent && values_[storage].is_constant) {
        slot.is_folded = true;
        slot.input = next_input_++;
      }
    }
    if (plan_.slot_of[value] == kAbsent) {
      plan_.slot_of[value] = plan_.slot_of[storage];
      plan_.slots[plan_.slot_of[value]].values.push_back(value);
    }
    return plan_.slot_of[value];
  }

  void touch_slots(const Member& member, int place) {
    for (const Dependency& access : flow_.dependencies[member.stage]) {
      const bool in_slot = access.writes
                               ? member.home != Home::Tile
                               : access.reads() && (values_[access.value].input() != kAbsent ||
                                                    plan_.slot_of[access.value] != kAbsent);
      if (in_slot) {
        Slot& slot = plan_.slots[slot_for(access.value, place)];
        slot.last = place;
        slot.output = access.writes ? values_[access.value].output() : slot.output;
      }
    }
  }

  void reuse_donation(const Member& member, int place) {
    const Stage& stage = flow_.pipeline.stage(member.stage);
    const ValueInfo& value = values_[stage.value];
    if (!stage.is<Map>() || value.output() == kAbsent) {
      return;
    }
    for (const Dependency& read : flow_.dependencies[member.stage]) {
      const ValueInfo& donor = values_[read.value];
      if (donor.input() == kAbsent || !graph_.inputs[donor.input()].donated) {
        continue;
      }
      Slot& slot = plan_.slots[plan_.slot_of[read.value]];
      if (slot.values.size() == 1 && slot.last == place && donor.bytes() == value.bytes() &&
          size_of(donor.dtype) == size_of(value.dtype) &&
          can_overwrite(flow_, clusters_[place], member, read.value)) {
        plan_.slots[plan_.slot_of[stage.value]].values.clear();
        plan_.slot_of[stage.value] = plan_.slot_of[read.value];
        slot.values.push_back(stage.value);
        slot.output = value.output();
        return;
      }
    }
  }

  void lay_out_arena() {
    std::vector<Lifetime> pieces;
    std::vector<Dim*> offsets;
    for (Slot& slot : plan_.slots) {
      if (slot.is_temporary()) {
        pieces.push_back({slot.bytes, slot.first, slot.last});
        offsets.push_back(&slot.arena_offset);
      }
    }
    plan_.scratch.resize(clusters_.size());
    for (int place = 0; place < std::ssize(clusters_); ++place) {
      Scratch& scratch = plan_.scratch[place];
      scratch.bytes = clusters_[place].scratch_bytes;
      if (clusters_[place].has_scratch_in_arena) {
        pieces.push_back({scratch.bytes * clusters_[place].workers() * clusters_[place].needs_arena,
                          place, place});
        offsets.push_back(&scratch.arena_offset);
      }
    }
    const ArenaLayout layout = assign_offsets(pieces);
    for (size_t piece = 0; piece < pieces.size(); ++piece) {
      *offsets[piece] = layout.offsets[piece];
    }
    for (int place = 0; place < std::ssize(clusters_); ++place) {
      Dim& offset = plan_.scratch[place].arena_offset;
      offset = (offset - kAbsent) * clusters_[place].needs_arena + kAbsent;
    }
    plan_.arena_bytes = layout.bytes;
    plan_.lower_bound = layout.lower_bound;
  }

  const Dataflow& flow_;
  std::span<const ValueInfo> values_;
  std::span<const Cluster> clusters_;
  const graph::Graph& graph_;
  int next_input_ = static_cast<int>(graph_.inputs.size());
  BufferPlan plan_;
};

}  // namespace

void plan_buffers(Schedule& schedule) {
  schedule.plan = Planner(schedule.pipeline.flow(), schedule.clusters, schedule.graph).run();
}

}  // namespace frit::schedule
