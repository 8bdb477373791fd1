/// What the stages of one kernel share: its builder, its arguments, and where each value lies.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "codegen/executable.h"
#include "codegen/ir/builder.h"

namespace frit::codegen {

using schedule::Expr;
using schedule::Index;
using schedule::kAbsent;
using schedule::LoopNest;
using schedule::size_hint;
using schedule::Stage;

/// The positions of one axis that are being worked on.
struct Interval {
  Value begin;
  Value length;
  /// The length is at most `most`, and a multiple of `granule`.
  Dim most = 1;
  int64_t granule = 1;
  bool is_whole = false;
  /// Otherwise it begins at a multiple of `most`.
  bool has_halo = false;
  /// It may end before its tile does.
  bool is_limited = false;
};
/// An interval for each axis of a stage.
using Region = std::vector<Interval>;

/// Element `address` + `offset` of a buffer. The address is in terms of a stage's axes.
struct Location {
  int buffer = 0;
  Index address;
  Value offset;
  /// These two are 0 in scratch.
  int64_t element_bytes = 0;
  Dim slot_bytes = 0;
  /// Stores go around the caches.
  bool is_non_temporal = false;
  /// A vector's lanes lie side by side from the first one's address, and all of them exist.
  bool is_packed = false;

  /// Whether it is typically too large to stay in the core's own caches.
  bool is_far(const schedule::Target& target) const {
    return size_hint(slot_bytes) > target.l2_bytes / 2;
  }
};

struct Emitter;

class Frame {
 public:
  /// The symbolic Dims that the kernel comes to need are appended to `sizes`.
  Frame(const schedule::Schedule& schedule, std::vector<Dim>& sizes);
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;

  Builder& builder() { return builder_; }
  const schedule::Pipeline& pipeline() const { return schedule_.pipeline; }
  const schedule::Target& target() const { return schedule_.target; }
  const Emitter& emitter() const;
  const std::vector<Binding>& arguments() const { return arguments_; }

  /// In the value's tile if it has one, and otherwise in its slot.
  Location locate(int value, std::span<const Index> coordinates);
  /// In the load's own elements, which may be words.
  Location locate(const Expr& load);
  Location locate_in_slot(int value, std::span<const Index> coordinates);
  /// A pointer to one element of the value's slot.
  Binding binding_of(int value, const Dim& element) const;
  /// Scratch that holds the region, from its first position.
  Location locate_in_scratch(const Dim& byte_offset, const schedule::Layout& layout,
                             const Region& region, std::span<const Index> coordinates);
  void add_tile(int value, const schedule::Member& member, const Region& region);
  bool has_slot(int value) const { return schedule_.plan.slot_of[value] != kAbsent; }
  bool has_tile(int value) const { return tiles_.contains(value); }
  void remove_tile(int value) { tiles_.erase(value); }

  int scratch_buffer(const Dim& byte_offset);
  /// One that is not shared with other uses of those bytes.
  int new_scratch_buffer(const Dim& byte_offset, bool is_carried = false);
  /// The CheckReport, as two int64 values.
  int check_buffer(int check);

 private:
  struct Tile {
    const schedule::Member* member = nullptr;
    Region region;
  };
  struct Argument {
    int buffer = 0;
    /// The element that the pointer is to.
    Dim bias = 0;
  };

  int add_argument(const Binding& binding);
  int size_buffer(const Dim& size);

  const schedule::Schedule& schedule_;
  std::vector<Dim>& sizes_;
  Builder builder_;
  std::vector<Binding> arguments_;
  std::map<int, Tile> tiles_;
  std::map<int, Argument> slots_;
  std::map<Dim, int, graph::StructuralLess> scratch_;
  std::map<Dim, int, graph::StructuralLess> size_buffers_;
  std::map<int, int> checks_;
};

}  // namespace frit::codegen
