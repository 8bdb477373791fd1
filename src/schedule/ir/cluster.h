/// A cluster is one kernel: a nest of tile axes, and stages that each do their share of a tile.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "schedule/ir/dependencies.h"
#include "schedule/ir/kernel_loops.h"
#include "schedule/ir/pipeline.h"

namespace frit::schedule {

inline int64_t ceil_divide(int64_t a, int64_t b) { return (a + b - 1) / b; }
inline int64_t round_up(int64_t a, int64_t multiple) { return ceil_divide(a, multiple) * multiple; }

template <typename A, typename B>
  requires detail::DimOperands<A, B>
Dim ceil_divide(const A& a, const B& b) {
  const Dim& x = a;
  const Dim& y = b;
  return x.is_constant() && y.is_constant() ? Dim(ceil_divide(x.value(), y.value()))
                                            : graph::grouped((x - 1) / y + 1);
}
template <typename A, typename B>
  requires detail::DimOperands<A, B>
Dim round_up(const A& a, const B& multiple) {
  return ceil_divide(a, multiple) * multiple;
}

/// Where a stage's value lives. The fourth home, inlined, is that of what has no stage.
enum class Home : uint8_t { Tile, Accumulator, Slot };

/// When a member runs, where a task walks the tiles of an online softmax.
enum class Phase : uint8_t {
  EachTile,
  /// In each tile too, and earlier members read in the next tile what it leaves.
  Carried,
  /// Once, after the last tile.
  Last,
};

struct TileAxis {
  Dim extent = 1;
  /// Of each tile but the last.
  Dim size = 1;
  /// One task walks this many positions, tile after tile. It exceeds `size` only where `reduces`.
  Dim chunk = 1;
  /// Sizes are multiples of this, which keeps vectors and register tiles whole.
  int64_t granule = 1;
  /// Some member reduces over it, and so becomes an accumulator if it is cut.
  bool reduces = false;
  /// Those members are instead the maximum and the sums of the cluster's online softmax.
  bool is_online = false;
  /// The results of those members take so many bytes, and so does each chunk's part of them.
  Dim summed_bytes = 0;

  /// The chunk that leaves about so many, but no more than their partial results have room for.
  Dim chunk_for(const Dim& chunks) const;
  /// A symbolic axis that is cut may still have a single tile in some runs.
  bool is_cut() const { return size != extent; }
};

/// The part of a stage's axis that a tile covers: from `low` past `scale` times the tile's first
/// position, to `high` past as many times its last.
struct Span {
  int tile_axis = kAbsent;
  int64_t low = 0;
  int64_t high = 0;
  int64_t scale = 1;

  /// Whether it is anything but the tile's own positions.
  bool has_halo() const { return low != 0 || high != 0 || scale != 1; }
  template <typename Size>
  Size length_for(const Size& tile) const {
    return tile * scale + (high - low + 1 - scale);
  }
  friend bool operator==(const Span&, const Span&) = default;
};

/// An axis that a member need not walk to its end: in each tile, only up to the greatest `last`.
struct Limit {
  /// The length is rounded up to this, which keeps vectors and register tiles whole.
  static constexpr int64_t kGranule = 64;

  int axis = kAbsent;
  /// In terms of the stage's other axes.
  Index last = {};

  friend bool operator==(const Limit&, const Limit&) = default;
};

struct Member {
  int stage = kAbsent;
  Home home = Home::Slot;
  /// For each axis of the stage.
  std::vector<Span> spans = {};
  std::optional<Limit> limit = std::nullopt;
  Phase phase = Phase::EachTile;
  /// For a carried member: its value before the first tile, and before that of a second walk.
  double start = 0;
  std::optional<double> restart = std::nullopt;
  /// It adds nothing where one of these is negative. A tile that changes no result is skipped.
  std::vector<Index> adds_if = {};
  /// The value in scratch, from the tile's first position. Every contraction but one on the
  /// tensor cores has one.
  Layout tile_layout = {};
  Dim tile_offset = kAbsent;
  /// Of what the stage needs only while it runs: packed operands, or the pairs that it sorts.
  Dim work_offset = kAbsent;
};

struct Estimate {
  double cycles = 0;
  /// To and from slots.
  double bytes = 0;
  double flops = 0;
  double scratch_bytes = 0;
  int workers = 1;
  bool fits = true;
  /// The factor by which `cycles` punishes scratch that does not fit.
  double excess = 1;
  /// On one thread.
  double serial_cycles = 0;
  /// For a symbolic cluster, the cycles at each of the samples. The rest is of the middle one.
  std::array<double, kSamples> sampled_cycles = {};

  double cycles_at(size_t sample) const {
    return sampled_cycles[sample] != 0 ? sampled_cycles[sample] : cycles;
  }
};

/// How the threads of a GPU's block share a tile.
struct Block {
  int threads = 1;
  /// The most neighbouring elements that a thread takes at once.
  int lanes = 1;
  /// If some member reduces along its lanes: so many rows of so many points, with `row_threads` for
  /// each. Maps of that shape follow it, so that a thread meets the same elements in each member.
  int64_t rows = 0;
  int64_t row_points = 0;
  int row_threads = 1;
  /// The values in slots whose tiles are copied to shared memory, as several members read them.
  std::vector<int> staged;
  /// Those rows are a product's on the tensor cores, and may be of any length. All such products
  /// pack their operands into the first bytes of the scratch.
  bool has_fragments = false;
  int64_t panel_bytes = 0;
};

/// The stages that use the maximum of a long row, as attention/online_softmax.h finds them.
struct OnlineSoftmax {
  /// A step that is free of the maximum, by which weights are multiplied, divided or selected. Or
  /// else a Cast of them.
  struct Factor {
    int stage = kAbsent;
    int step = kAbsent;
    graph::Op op = graph::Op::Mul;
  };
  struct Sum {
    int stage = kAbsent;
    /// Its axis for each of the maximum's.
    std::vector<int> rows;
    /// The place in `sums` of the denominator that its terms are divided by, if any.
    int denominator = kAbsent;
    std::vector<Factor> factors = {};
    /// It adds up the weights themselves.
    bool is_denominator = false;
  };

  int maximum = kAbsent;
  std::vector<Sum> sums = {};
  /// The stages that need the maximum or a sum in some other way, and so only once the row has
  /// ended.
  std::vector<int> waiting = {};
  /// The stages that use the maximum all along the row, each with its axis for that.
  std::vector<std::pair<int, int>> walking = {};
  /// The steps of those that are exp(x - maximum), each after its stage.
  std::vector<std::pair<int, int>> weights = {};
  /// The maximum, the denominators, and the values that are simple functions of one of those.
  std::vector<int> of_rows = {};
};

struct Cluster {
  /// In the order in which they run within a tile.
  std::vector<Member> members;
  /// Outermost first.
  std::vector<TileAxis> axes;
  /// Several axes that members reduce over are cut, or one that is online. Each task then walks all
  /// their tiles, and those members add to their results as it goes.
  bool is_sequential = false;
  std::optional<OnlineSoftmax> softmax;
  /// Why an axis that was a candidate is not among them.
  std::string obstacle;
  Estimate estimate;
  /// For a symbolic cluster: how many threads its work is worth, which may exceed the machine's.
  std::optional<Dim> worthwhile_workers;
  Dim scratch_bytes = 0;
  /// Otherwise it is on a thread's stack, or in a block's shared memory.
  bool has_scratch_in_arena = false;
  /// Where that depends on symbols, it is 0 in the runs in which shared memory suffices after all.
  Dim needs_arena = 1;
  Block block;
  KernelLoops loops;

  std::vector<int> stages() const;
  Dim tasks() const;
  /// At most this many threads run it at once.
  Dim workers() const;
  /// The axis along which members leave partial results, or kAbsent.
  int accumulated_axis() const;
  bool is_online() const;
  /// The share of the tiles in which a member runs.
  double share_of(const Member& member) const;
  /// Whether every tile covers all of one of the member's axes.
  bool is_whole(const Member& member, int axis) const;
  /// The most positions of each of the member's axes that one tile covers.
  Shape tile_shape(const Member& member, const Stage& stage) const;
  /// The same for a static cluster, and fast enough for a search.
  void tile_lengths(const Member& member, const Stage& stage, std::vector<int64_t>& lengths) const;
};

/// Whether some member has a symbolic extent.
bool is_symbolic(const Pipeline& pipeline, const Cluster& cluster);

/// All that the members of a cluster do with one value.
struct Traffic {
  int value = kAbsent;
  bool in_scratch = false;
  /// Each with its member's place, in order.
  std::vector<std::pair<int, const Dependency*>> accesses = {};

  int first_member() const { return accesses.front().first; }
  int last_member() const { return accesses.back().first; }
};
std::vector<Traffic> traffic_of(const Dataflow& flow, const Cluster& cluster);

/// Locates loads as the cluster's kernel does: in a member's tile, or else in a slot.
AddressOf addresses_in(const Pipeline& pipeline, const Cluster& cluster);

/// A merge of the clusters of two stages that was not made.
struct Refusal {
  int first = kAbsent;
  int second = kAbsent;
  std::string reason;
};

}  // namespace frit::schedule
