#include "codegen/gpu/sharing.h"

#include <algorithm>
#include <map>
#include <set>

namespace frit::codegen::gpu {
namespace {

/// Arguments by their number. All of the scratch counts as one, since its buffers may overlap.
struct Accesses {
  std::set<int> read;
  std::set<int> written;

  bool conflicts_with(const Accesses& later) const {
    const auto meets = [](const std::set<int>& a, const std::set<int>& b) {
      return std::ranges::any_of(a, [&](int memory) { return b.contains(memory); });
    };
    return meets(written, later.read) || meets(written, later.written) ||
           meets(read, later.written);
  }

  void add(const Kernel& kernel, int id) {
    const Instruction& instruction = kernel.instructions[id];
    if (is_control(instruction.code)) {
      for (const int inner : kernel.regions[instruction.immediate]) {
        add(kernel, inner);
      }
    } else if (touches_memory(instruction.code)) {
      (is_load(instruction.code) ? read : written)
          .insert(kernel.buffers[instruction.immediate].argument);
    }
  }
};

/// Each region that writes the buffer must write the same places, and nothing may read another. The
/// first and the later writes lie in different loops, so those places vary with neither.
void carry_in_variables(Kernel& kernel, int buffer) {
  using Place = std::tuple<int, int, int64_t>;
  const auto place_of = [](const Instruction& access) {
    return Place(access.operands[0], access.type.lanes, access.list[0]);
  };
  std::vector<int> accesses;
  std::set<std::set<Place>> written;
  int writers = 0;
  for (const std::vector<int>& region : kernel.regions) {
    std::set<Place> places;
    for (const int id : region) {
      if (const Instruction& each = kernel.instructions[id];
          touches_memory(each.code) && each.immediate == buffer) {
        accesses.push_back(id);
        if (each.code == Code::Store) {
          places.insert(place_of(each));
        }
      }
    }
    if (!places.empty()) {
      written.insert(places);
      ++writers;
    }
  }
  if (writers < 2 || written.size() != 1 ||
      std::ranges::any_of(
          accesses,
          [&](int id) {
            const Instruction& access = kernel.instructions[id];
            return !written.begin()->contains(place_of(access)) ||
                   (access.code == Code::Load && access.operands.back() != kNone);
          })) {
    return;
  }
  std::vector<int> added;
  const auto add = [&](Instruction instruction) {
    kernel.instructions.push_back(std::move(instruction));
    kernel.guarantees.emplace_back();
    kernel.forms.emplace_back();
    return added.emplace_back(std::ssize(kernel.instructions) - 1);
  };
  std::map<Place, int> variables;
  for (const int id : accesses) {
    const Instruction access = kernel.instructions[id];
    const auto [variable, is_new] = variables.try_emplace(place_of(access));
    if (is_new) {
      variable->second = add({Code::Variable, access.type, {add({Code::Constant, access.type})}});
    }
    kernel.instructions[id] =
        access.code == Code::Load
            ? Instruction{Code::Read, access.type, {variable->second}}
            : Instruction{Code::Assign, {}, {variable->second, access.operands[1]}};
  }
  kernel.regions[0].insert(kernel.regions[0].begin(), added.begin(), added.end());
}

void drop_unread_stores(Kernel& kernel) {
  std::vector<bool> is_loaded(kernel.buffers.size());
  for (const std::vector<int>& region : kernel.regions) {
    for (const int id : region) {
      if (is_load(kernel.instructions[id].code)) {
        is_loaded[kernel.instructions[id].immediate] = true;
      }
    }
  }
  for (std::vector<int>& region : kernel.regions) {
    std::erase_if(region, [&](int id) {
      const Instruction& store = kernel.instructions[id];
      return store.code == Code::Store && !is_loaded[store.immediate] &&
             kernel.buffers[store.immediate].argument == BufferDeclaration::kScratch;
    });
  }
  remove_dead_code(kernel);
}

/// The ends of a nested region may meet anything, so its last barrier stays, and so does its first
/// unless that `is_body`.
void drop_idle_barriers(Kernel& kernel, std::vector<int>& region, bool is_body) {
  const auto is_barrier = [&](int id) { return kernel.instructions[id].code == Code::Barrier; };
  Accesses since_barrier;
  bool has_barrier = is_body;
  for (auto next = region.begin(); next != region.end();) {
    if (!is_barrier(*next)) {
      since_barrier.add(kernel, *next++);
      continue;
    }
    const auto end = std::find_if(next + 1, region.end(), is_barrier);
    Accesses after;
    std::for_each(next + 1, end, [&](int id) { after.add(kernel, id); });
    if (has_barrier && (is_body || end != region.end()) && !since_barrier.conflicts_with(after)) {
      next = region.erase(next);
    } else {
      since_barrier = {};
      has_barrier = true;
      ++next;
    }
  }
}

}  // namespace

int64_t trim_sharing(Kernel& kernel) {
  for (int buffer = 0; buffer < std::ssize(kernel.buffers); ++buffer) {
    if (kernel.buffers[buffer].is_carried) {
      carry_in_variables(kernel, buffer);
    }
  }
  drop_unread_stores(kernel);
  int64_t last = -1;
  for (std::vector<int>& region : kernel.regions) {
    drop_idle_barriers(kernel, region, &region == kernel.regions.data());
    for (const int id : region) {
      if (const Instruction& each = kernel.instructions[id]; touches_memory(each.code)) {
        const BufferDeclaration& buffer = kernel.buffers[each.immediate];
        if (buffer.argument == BufferDeclaration::kScratch) {
          last = buffer.offset_buffer == kNone ? std::max(last, buffer.byte_offset) : INT64_MAX;
        }
      }
    }
  }
  return last;
}

}  // namespace frit::codegen::gpu
