#include "graph/sharding/sharding.h"

#include "graph/ir/fail.h"
#include "graph/ir/shape.h"

namespace frit::graph {

Shape Sharding::shape_at(int member, Shape whole) const {
  if (is_split()) {
    whole[axis] = bounds[member + 1] - bounds[member];
  }
  return whole;
}

Sharding even_split(const Shape& shape, int axis, int members, int64_t multiple) {
  Sharding split{Sharding::Kind::Split, axis};
  for (int member = 0; member < members; ++member) {
    split.bounds.push_back(shape[axis] / multiple * member / members * multiple);
  }
  split.bounds.push_back(shape[axis]);
  return split;
}

Sharding sharding_asked_by(const Primitive& copy) {
  const Attributes& asked = copy.attributes;
  if (asked.axes.empty()) {
    return {};
  }
  return asked.steps.empty()
             ? Sharding{Sharding::Kind::Split, asked.axes[0], asked.offsets}
             : even_split(copy.shape, asked.axes[0], members_of(copy.device).count, asked.steps[0]);
}

Attributes asking_for(const Sharding& sharding, const Shape& shape) {
  if (!sharding.is_split()) {
    return {};
  }
  // The first form still holds when the extent becomes a symbol.
  return sharding == even_split(shape, sharding.axis, sharding.bounds.rank() - 1)
             ? Attributes{.axes = {sharding.axis}, .steps = {1}}
             : Attributes{.axes = {sharding.axis}, .offsets = sharding.bounds};
}

std::string to_string(const Sharding& sharding) {
  return sharding.is_split() ? fmt::format("split on axis {} at {}", sharding.axis, sharding.bounds)
         : sharding.is_whole() ? "whole"
                               : "partial";
}

Buffer buffer_of(const Shape& shape, Shards shards) {
  Buffer buffer{.strides = row_major_strides(shape), .owned = true};
  for (const NodeRef& part : shards.parts) {
    buffer.is_borrowed |= part->buffer()->is_borrowed;
    buffer.storage_bytes += part->buffer()->storage_bytes;
  }
  buffer.storage = std::make_shared<Shards>(std::move(shards));
  buffer.data = static_cast<std::byte*>(buffer.storage.get());
  return buffer;
}

}  // namespace frit::graph
