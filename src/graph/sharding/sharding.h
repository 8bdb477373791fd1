/// How a value lies on a mesh. Shape rules and gradients see only the whole value.
#pragma once

#include <string>

#include "graph/ir/node.h"
#include "graph/sharding/members.h"

namespace frit::graph {

struct Sharding {
  enum class Kind : uint8_t {
    /// Each member has all of it.
    Whole,
    /// Member m has the positions of `axis` from `bounds[m]` up to `bounds[m + 1]`.
    Split,
    /// Each member has a value of its shape, and `combiner` makes it of those. No tensor stays so.
    Partial,
  };
  Kind kind = Kind::Whole;
  int axis = 0;
  Shape bounds = {};
  Op combiner = Op::Add;

  bool is_whole() const { return kind == Kind::Whole; }
  bool is_split() const { return kind == Kind::Split; }
  bool is_partial() const { return kind == Kind::Partial; }
  /// What a member has of a value with this shape.
  Shape shape_at(int member, Shape whole) const;

  friend bool operator==(const Sharding&, const Sharding&) = default;
};

Sharding even_split(const Shape& shape, int axis, int members, int64_t multiple = 1);

/// A Copy to a mesh splits along `axes[0]`, if it has one: in multiples of `steps[0]`, or else at
/// the `offsets`.
Sharding sharding_asked_by(const Primitive& copy);
Attributes asking_for(const Sharding& sharding, const Shape& shape);

/// Such as "split on axis 1 at [0, 2, 5]".
std::string to_string(const Sharding& sharding);

/// The memory of a node on a mesh. Its Buffer points at this, and claims to be row-major.
struct Shards {
  Sharding sharding;
  /// One node in memory for each member in this process.
  std::vector<NodeRef> parts;
  /// Whether every rank knows that the parts of all are row-major.
  bool is_packed = true;
};

Buffer buffer_of(const Shape& shape, Shards shards);
inline const Shards& shards_at(const void* data) { return *static_cast<const Shards*>(data); }
inline const Shards& shards_of(const Node& node) { return shards_at(node.buffer()->data); }

}  // namespace frit::graph
