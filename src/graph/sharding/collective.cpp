#include "graph/sharding/collective.h"

#include "graph/ir/fail.h"

namespace frit::graph {

Shape Collective::piece(int sender, int receiver) const {
  Shape piece = to.shape_at(receiver, from.shape_at(sender, shape));
  if (to.is_split() && from.axis == to.axis) {
    piece[to.axis] = max(min(from.bounds[sender + 1], to.bounds[receiver + 1]) -
                             max(from.bounds[sender], to.bounds[receiver]),
                         0);
  }
  return piece;
}

Collective::Pieces Collective::sent_by(int sender) const {
  Pieces pieces;
  for (int64_t receiver = 0, offset = 0; receiver + 1 < from.bounds.rank(); ++receiver) {
    pieces.offsets.push_back(is_all_gather() ? 0 : offset);
    offset += pieces.counts.emplace_back(piece(sender, static_cast<int>(receiver)).numel());
  }
  return pieces;
}

Collective::Pieces Collective::received_by(int receiver) const {
  Pieces pieces;
  for (int64_t sender = 0, offset = 0; sender + 1 < from.bounds.rank(); ++sender) {
    pieces.offsets.push_back(offset);
    offset += pieces.counts.emplace_back(piece(static_cast<int>(sender), receiver).numel());
  }
  return pieces;
}

std::string to_string(const Collective& collective) {
  const auto& [dtype, shape, from, to, precedes_reduction, origin] = collective;
  const std::string size = fmt::format("{}{}, {} bytes", dtype, shape, collective.bytes());
  if (collective.is_all_reduce()) {
    return "all-reduce of " + size;
  }
  const char* name = collective.is_all_gather() ? "all-gather"
                     : precedes_reduction       ? "reduce-scatter"
                                                : "all-to-all";
  return fmt::format("{} of {}, from {} to {}", name, size, to_string(from), to_string(to));
}

}  // namespace frit::graph
