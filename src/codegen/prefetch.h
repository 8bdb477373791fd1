/// Asks for memory ahead of its use, where the hardware's own prefetchers would be late.
#pragma once

#include "codegen/frame.h"

namespace frit::codegen {

/// How loops walk memory: in rows of `length` elements, one after another along `axis`.
struct Rows {
  int axis = kAbsent;
  int64_t length = 1;
  /// So many are walked side by side.
  int64_t at_once = 1;
};

/// How many bytes ahead of a contiguous access to prefetch, or 0 for not at all.
int64_t prefetch_distance(const Location& location, const Rows& rows,
                          const schedule::Target& target);

/// Whether a Map should write around the caches, which spares it reading what it overwrites.
bool should_stream(Frame& frame, const Stage& stage, const Location& destination);

/// The lines that hold `elements` from `offset`, moved by `ahead` bytes.
void prefetch_run(const Location& location, Value offset, int64_t elements, int64_t ahead = 0);

/// Fetches, a share at a time, what an operand will read in its next block along `axis`.
class Lookahead {
 public:
  Lookahead(Frame& frame, const Stage& operand, const Region& block, int axis);
  void fetch(Value share, int64_t shares) const;

 private:
  Location location_;
  /// The next block, as `rows_` runs of `run_` elements that lie `pitch_` apart from `first_`.
  Value first_;
  int64_t rows_ = 0;
  int64_t run_ = 0;
  int64_t pitch_ = 0;
};

}  // namespace frit::codegen
