#include "codegen/kernel/frame.h"

#include <algorithm>
#include "codegen/emitter.h"
#include "graph/ir/fail.h"

namespace frit::codegen {

Frame::Frame(const schedule::Schedule& schedule, std::vector<Dim>& sizes)
    : schedule_(schedule),
      sizes_(sizes),
      builder_(schedule.target, [this](const Dim& size) { return size_buffer(size); }) {}

const Emitter& Frame::emitter() const { return emitter_of(target()); }

Location Frame::locate(int value, std::span<const Index> coordinates) {
  const auto tile = tiles_.find(value);
  if (tile == tiles_.end()) {
    return locate_in_slot(value, coordinates);
  }
  const auto& [member, region] = tile->second;
  return locate_in_scratch(member->tile_offset, member->tile_layout, region, coordinates);
}

Location Frame::locate(const Expr& load) {
  Location location = locate(load.value, load.index);
  location.address = location.address / load.terms;
  location.offset = location.offset / load.terms;
  location.element_bytes *= load.terms;
  return location;
}

// The first access's constant moves into the pointer, so kernels that differ in it alone are equal.
Location Frame::locate_in_slot(int value, std::span<const Index> coordinates) {
  constexpr int64_t kWordBytes = 4;
  const int id = schedule_.plan.slot_of[value];
  expect(id != kAbsent, "a value with no tile has a slot");
  const schedule::ValueInfo& info = pipeline().value(value);
  const Index address = pipeline().address(value, coordinates);
  const auto [argument, is_new] = slots_.try_emplace(id);
  if (is_new) {
    const int64_t multiple = schedule::ceil_divide(std::max(emitter().vector_alignment, kWordBytes),
                                                   size_of(info.dtype));
    const Dim bias = address.constant() / multiple * multiple;
    argument->second = {add_argument(binding_of(value, bias)), bias};
  }
  return {argument->second.buffer, address - argument->second.bias, builder_.index(0),
          size_of(info.dtype), info.bytes()};
}

Binding Frame::binding_of(int value, const Dim& element) const {
  const schedule::Slot& slot = schedule_.plan.slots[schedule_.plan.slot_of[value]];
  const int64_t size = size_of(pipeline().value(value).dtype);
  Binding binding{Binding::Space::Arena, 0, slot.arena_offset};
  if (slot.input != kAbsent) {
    binding = {Binding::Space::Input, slot.input};
    const bool by_value =
        !slot.is_folded && schedule_.graph.inputs[slot.input].by_value && slot.values.size() == 1;
    binding.value_bytes = by_value ? static_cast<int>(size) : 0;
  } else if (slot.output != kAbsent) {
    binding = {Binding::Space::Output, slot.output};
  }
  binding.byte_offset += element * size;
  binding.slot = schedule_.plan.slot_of[value];
  return binding;
}

Location Frame::locate_in_scratch(const Dim& byte_offset, const schedule::Layout& layout,
                                  const Region& region, std::span<const Index> coordinates) {
  Value offset = builder_.index(0);
  for (size_t axis = 0; axis < layout.axes.size(); ++axis) {
    offset = offset - region[axis].begin * layout.axes[axis][0].stride;
  }
  return {scratch_buffer(byte_offset), layout.address(coordinates), offset};
}

void Frame::add_tile(int value, const schedule::Member& member, const Region& region) {
  tiles_[value] = {&member, region};
  if (emitter().keeps_tiles_in_registers()) {
    // A buffer of its own shows whether anything reads the tile from memory.
    scratch_.erase(member.tile_offset);
    if (member.phase == schedule::Phase::Carried) {
      scratch_[member.tile_offset] = new_scratch_buffer(member.tile_offset, true);
    }
  }
}

int Frame::scratch_buffer(const Dim& byte_offset) {
  const auto [known, is_new] = scratch_.try_emplace(byte_offset);
  if (is_new) {
    known->second = new_scratch_buffer(byte_offset);
  }
  return known->second;
}

int Frame::new_scratch_buffer(const Dim& byte_offset, bool is_carried) {
  return builder_.declare_buffer(
      byte_offset.is_constant()
          ? BufferDeclaration{.byte_offset = byte_offset.value(), .is_carried = is_carried}
          : BufferDeclaration{.offset_buffer = size_buffer(byte_offset)});
}

int Frame::check_buffer(int check) {
  const auto [known, is_new] = checks_.try_emplace(check);
  if (is_new) {
    known->second = add_argument({Binding::Space::Check, check});
  }
  return known->second;
}

int Frame::size_buffer(const Dim& size) {
  const auto [known, is_new] = size_buffers_.try_emplace(size);
  if (is_new) {
    known->second =
        add_argument({.space = Binding::Space::Size,
                      .index = static_cast<int>(sizes_.size()),
                      .value_bytes = emitter().passes_sizes_by_value ? int{sizeof(int64_t)} : 0});
    sizes_.push_back(size);
  }
  return known->second;
}

int Frame::add_argument(const Binding& binding) {
  arguments_.push_back(binding);
  return builder_.declare_buffer(
      {.argument = static_cast<int>(arguments_.size()) - 1, .by_value = binding.value_bytes != 0});
}

}  // namespace frit::codegen
