/// Asks for memory ahead of its use, where the hardware's own prefetchers would be late.
#pragma once

#include "codegen/emitter.h"

namespace frit::codegen::cpu {

/// How loops walk memory: in rows of `length` elements, one after another along `axis`.
struct Rows {
  int axis = kAbsent;
  Dim length = 1;
  /// So many are walked side by side.
  Dim at_once = 1;
};

/// How many bytes ahead of a contiguous access to prefetch, or 0 for not at all. A loop that is
/// not busy with arithmetic runs far enough ahead by itself, unless the shared cache is slow.
Dim prefetch_distance(const Location& location, const Rows& rows, const schedule::Target& target,
                      bool is_busy = true);

/// Whether a Map should write around the caches, which spares it reading what it overwrites.
bool should_bypass_caches(Frame& frame, const LoopNest& nest, const Location& destination);

/// The lines that hold `elements` from `offset`, moved by `ahead` bytes.
void prefetch_run(const Location& location, Value offset, int64_t elements, const Dim& ahead = 0);

/// Memory that another stage will touch, which a stage that is busy with arithmetic asks for.
struct Prefetch {
  /// In terms of the axes of the stage that issues it.
  Location location;
  Dim ahead = 0;
};

/// For the reduction or the group of Maps that does most of a cluster's arithmetic: what the
/// members of its shape will write in this tile, or read in the next. Otherwise memory would be
/// idle while it runs.
std::vector<Prefetch> prefetches_of(const Work& work);
/// Their shares for some neighbouring vectors.
void issue_prefetches(std::span<const Prefetch> prefetches, std::span<const Point> points);

/// Fetches, a share at a time, what the right operand of a contraction will read in its next block.
class PanelPrefetch {
 public:
  /// That block has the lengths of `block`, and starts at `next`.
  PanelPrefetch(Frame& frame, const Stage& contraction, const Region& block,
                const std::vector<Value>& next, int64_t shares);

  explicit operator bool() const { return runs_ != 0; }
  void fetch() const;

 private:
  void measure(Frame& frame, const Stage& contraction, const Expr& load, const Region& block);

  Location location_;
  /// The block, as `runs_` of `lines_` cache lines, which lie `pitch_` elements apart from
  /// `first_`.
  Value first_;
  int64_t runs_ = 0;
  int64_t lines_ = 0;
  Dim pitch_ = 0;
  int64_t lines_in_a_share_ = 0;
  /// A variable that counts the lines.
  Value fetched_;
};

}  // namespace frit::codegen::cpu
