/// A change of sharding that moves data between members.
#pragma once

#include <string>

#include "graph/sharding/sharding.h"

namespace frit::graph {

/// An all-reduce adds in place. For the others a member's memory holds the pieces that it sends, or
/// has received, one after another and each row-major. An all-gather sends the same one to all.
struct Collective {
  DType dtype = DType::Float32;
  /// Of the whole value.
  Shape shape;
  Sharding from;
  Sharding to;
  /// It moves partial values, which are combined afterwards.
  bool precedes_reduction = false;
  OriginRef origin;

  bool is_all_reduce() const { return from.is_partial(); }
  bool is_all_gather() const { return from.is_split() && to.is_whole(); }
  Dim bytes() const { return shape.numel() * size_of(dtype); }
  Shape piece(int sender, int receiver) const;

  /// In elements, and for constant sizes: what a member sends to each, or receives from each.
  struct Pieces {
    std::vector<int64_t> offsets;
    std::vector<int64_t> counts;
  };
  Pieces sent_by(int sender) const;
  Pieces received_by(int receiver) const;
};

/// Such as "all-reduce of float32[4, 8], 128 bytes".
std::string to_string(const Collective& collective);

}  // namespace frit::graph
