#include "runtime/compile/tighten.h"

#include "schedule/memory/arena.h"

namespace frit::runtime {
namespace {

using codegen::Binding;
using schedule::kAbsent;

/// Beside kernels that fill so many bytes, placing takes no time.
constexpr int64_t kLeastWaste = 8 << 20;

}  // namespace

void tighten_arena(codegen::Executable& executable) {
  if (executable.arena_bytes - executable.arena_lower_bound < kLeastWaste) {
    return;
  }
  // The slots, and then the scratch of each launch.
  std::vector<schedule::Lifetime> pieces(executable.temporaries.size());
  for (int place = 0; place < std::ssize(executable.launches); ++place) {
    const codegen::Launch& launch = executable.launches[place];
    for (const Binding& argument : launch.arguments) {
      if (argument.space == Binding::Space::Arena) {
        schedule::Lifetime& piece = pieces[argument.slot];
        piece = {executable.temporaries[argument.slot].second,
                 piece.bytes == 0 ? place : piece.first, place};
      }
    }
    const bool has_scratch = launch.scratch.arena_offset != kAbsent;
    pieces.push_back({has_scratch ? launch.scratch.bytes * launch.workers : Dim(0), place, place});
  }
  const schedule::ArenaLayout layout = schedule::assign_offsets(pieces);
  if (layout.bytes >= executable.arena_bytes) {
    return;
  }
  const auto shift = [&](size_t slot) {
    const auto& [offset, bytes] = executable.temporaries[slot];
    return bytes == 0 ? Dim(0) : layout.offsets[slot] - offset;
  };
  auto scratch = layout.offsets.begin() + std::ssize(executable.temporaries);
  for (codegen::Launch& launch : executable.launches) {
    for (Binding& argument : launch.arguments) {
      argument.byte_offset +=
          argument.space == Binding::Space::Arena ? shift(argument.slot) : Dim(0);
    }
    Dim& offset = launch.scratch.arena_offset;
    offset = offset == kAbsent ? offset : *scratch;
    ++scratch;
  }
  for (size_t slot = 0; slot < executable.slots.size(); ++slot) {
    executable.slots[slot].begin += shift(slot);
    executable.slots[slot].end += shift(slot);
  }
  executable.arena_bytes = layout.bytes;
}

}  // namespace frit::runtime
