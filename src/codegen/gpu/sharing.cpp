#include "codegen/gpu/sharing.h"

#include <algorithm>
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
      (instruction.code == Code::Load ? read : written)
          .insert(kernel.buffers[instruction.immediate].argument);
    }
  }
};

void drop_unread_stores(Kernel& kernel) {
  std::vector<bool> is_loaded(kernel.buffers.size());
  for (const std::vector<int>& region : kernel.regions) {
    for (const int id : region) {
      if (kernel.instructions[id].code == Code::Load) {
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

bool trim_sharing(Kernel& kernel) {
  drop_unread_stores(kernel);
  Accesses all;
  for (std::vector<int>& region : kernel.regions) {
    drop_idle_barriers(kernel, region, &region == kernel.regions.data());
    std::ranges::for_each(region, [&](int id) { all.add(kernel, id); });
  }
  return all.written.contains(BufferDeclaration::kScratch);
}

}  // namespace frit::codegen::gpu
