/// Contractions on the tensor cores.
///
/// A warp holds a result as fragments (micro_kernels.h), in which four threads share each row. A
/// block that has fragments maps all its stages of those rows alike. So an epilogue, a softmax or
/// the left operand of a second product finds its values in the registers where they were summed.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "schedule/schedule.h"

namespace frit::schedule::gpu {

/// Gives each contraction the first tensor core that holds both its operands exactly, or else TF32
/// where that is allowed.
void choose_tensor_cores(Schedule& schedule);

/// Whether a stage stays a generated kernel, though it may be large enough for the library.
bool prefers_tensor_cores(const Pipeline& pipeline, const Stage& stage, const Gpu& gpu);

/// One tile's operands in shared memory. With two stages, one block of K arrives during another's
/// products.
struct CorePanels {
  struct Panel {
    /// For each axis of the stage.
    Strides strides;
    /// A power of two.
    int64_t pitch = 0;
    /// Of one stage.
    int64_t elements = 0;
    int64_t bytes = 0;
  };

  /// For each axis of the stage, how much of it is packed at once.
  std::vector<int64_t> lengths;
  int stages = 1;
  /// The fragments of one warp, and the instructions for each in one block of K.
  int row_fragments = 1;
  int column_fragments = 1;
  int k_steps = 1;
  std::array<Panel, 2> sides = {};

  /// Of one thread.
  int sums() const { return row_fragments * column_fragments * Fragment::kSums; }
  int64_t bytes() const { return sides[0].bytes + sides[1].bytes; }
};

/// Nothing unless the block has fragments, and its registers can hold this tile of the stage.
std::optional<CorePanels> choose_core_panels(const Stage& stage, const Shape& shape,
                                             const Block& block);

}  // namespace frit::schedule::gpu
