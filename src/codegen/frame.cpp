#include "codegen/frame.h"

#include "graph/fail.h"

namespace frit::codegen {

Frame::Frame(const schedule::Schedule& schedule) : schedule_(schedule), builder_(schedule.target) {}

Location Frame::locate(int value, std::span<const Index> coordinates) {
  const auto tile = tiles_.find(value);
  if (tile == tiles_.end()) {
    return locate_in_slot(value, coordinates);
  }
  const auto& [member, region] = tile->second;
  return locate_in_scratch(member->tile_offset, member->tile_layout, region, coordinates);
}

// The first access's constant moves into the pointer, so kernels that differ in it alone are equal.
Location Frame::locate_in_slot(int value, std::span<const Index> coordinates) {
  const int id = schedule_.plan.slot_of[value];
  expect(id != kAbsent, "a value with no tile has a slot");
  const schedule::ValueInfo& info = pipeline().values[value];
  const Index address = pipeline().address(value, coordinates);
  const auto [argument, is_new] = slots_.try_emplace(id);
  if (is_new) {
    const schedule::Slot& slot = schedule_.plan.slots[id];
    Binding binding{Binding::Space::Arena, 0, slot.arena_offset};
    if (slot.input != kAbsent) {
      binding = {Binding::Space::Input, slot.input};
    } else if (slot.output != kAbsent) {
      binding = {Binding::Space::Output, slot.output};
    }
    binding.byte_offset += address.constant().value() * size_of(info.dtype);
    argument->second = {add_argument(binding), address.constant()};
  }
  return {argument->second.buffer, address - Dim(argument->second.bias), builder_.index(0),
          size_of(info.dtype), info.bytes()};
}

Location Frame::locate_in_scratch(int64_t byte_offset, const schedule::Layout& layout,
                                  const Region& region, std::span<const Index> coordinates) {
  Value offset = builder_.index(0);
  for (size_t axis = 0; axis < layout.axes.size(); ++axis) {
    offset = offset - region[axis].begin * layout.axes[axis][0].stride.value();
  }
  return {scratch_buffer(byte_offset), layout.address(coordinates), offset};
}

void Frame::add_tile(int value, const schedule::Member& member, const Region& region) {
  tiles_[value] = {&member, region};
}

int Frame::scratch_buffer(int64_t byte_offset) {
  const auto [known, is_new] = scratch_.try_emplace(byte_offset);
  if (is_new) {
    known->second = builder_.declare_buffer({.byte_offset = byte_offset});
  }
  return known->second;
}

int Frame::check_buffer(int check) {
  const auto [known, is_new] = checks_.try_emplace(check);
  if (is_new) {
    known->second = add_argument({Binding::Space::Check, check});
  }
  return known->second;
}

int Frame::add_argument(Binding binding) {
  arguments_.push_back(binding);
  return builder_.declare_buffer({.argument = static_cast<int>(arguments_.size()) - 1});
}

}  // namespace frit::codegen
