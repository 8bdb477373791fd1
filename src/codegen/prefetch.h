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

/// Memory that another stage will touch, which a stage that is busy with arithmetic asks for.
struct Errand {
  /// In terms of the axes of the stage that runs the errand.
  Location location;
  int64_t ahead = 0;
};

/// For the Map that does most of a cluster's arithmetic: what the members of its shape will write
/// in this tile, or read in the next. Otherwise memory would be idle while it runs.
std::vector<Errand> errands_of(Frame& frame, const schedule::Cluster& cluster,
                               const schedule::Member& member);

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
