#include <algorithm>
#include <set>

#include "graph/ir/build.h"
#include "graph/ir/shape.h"
#include "reference/reference.h"
#include "support/dice.h"
#include "support/host_array.h"
#include "support/listing.h"
#include "support/offsets.h"
#include "support/support.h"

namespace frit::test {
namespace {

using namespace graph;

NodeRef in_memory(const Shape& shape, Striding striding = Striding::RowMajor) {
  return random_array(shape, DType::Float32, {.striding = striding}).node();
}

NodeRef number(int64_t value) { return constant(value, DType::Int64); }

NodeRef random_view(Dice dice, const NodeRef& x) {
  Shape shape = x->shape;
  const int axis = dice.below(shape.rank());
  const int64_t extent = shape[axis];
  switch (dice.below(6)) {
    case 0:
      return permute(x, dice.shuffled(first_axes(shape.rank())));
    case 1:
      return slice(x, axis, number(extent - 1), (extent + 1) / 2, -dice.between(1, 2));
    case 2:
      return window(x, axis, (extent + 2) / 3, dice.between(1, 2), dice.between(1, 2));
    case 3:
      shape.insert(shape.begin(), 2);
      return expand(x, shape);
    case 4:
      shape[std::max(axis - 1, 0)] *= std::exchange(shape[axis], 1);
      return reshape(x, shape);
    default:
      return reshape(x, dice.shuffled<Dim>(shape));
  }
}

TEST(Aliases, ReadWhatThePendingViewsWould) {
  Dice dice(1);
  int shared = 0;
  for (int trial = 0; trial < 500; ++trial) {
    const NodeRef source =
        in_memory(dice.shuffled<Dim>({4, 6, dice.between(1, 3)}), dice.one_of(kAllStridings));
    const NodeRef stand_in = placeholder(source->dtype, source->shape);
    NodeRef alias = source;
    NodeRef view = stand_in;
    for (int step = dice.between(1, 4); step > 0; --step) {
      const Dice same(dice.bits());
      alias = random_view(same, alias);
      view = random_view(same, view);
    }
    if (alias->buffer() != nullptr) {
      ++shared;
      ASSERT_EQ(alias->buffer()->storage, source->buffer()->storage);
      const Estimates expected = reference_values({&view, 1}, {{stand_in.get(), source}})[0];
      ASSERT_EQ(describe_mismatch(expected, *alias), "") << listing_of({&view, 1});
    }
  }
  EXPECT_GT(shared, 250);
}

TEST(Aliases, ShareStorageAtAnOffset) {
  const NodeRef x = in_memory({4, 6});
  const NodeRef rows = bitcast(slice(x, 0, number(1), 2, 2), DType::Int32);
  ASSERT_NE(rows->buffer(), nullptr);
  EXPECT_EQ(rows->buffer()->data, x->buffer()->data + 6 * sizeof(float));
  EXPECT_EQ(rows->buffer()->strides, (Strides{12, 1}));
}

TEST(Aliases, ExistJustWhereStridesCanExpressTheView) {
  const NodeRef x = in_memory({4, 6});
  const NodeRef transposed = permute(x, {1, 0});
  for (const NodeRef& view : {reshape(transposed, {2, 3, 2, 2}), reshape(x, {3, 8}), contiguous(x),
                              reshape(in_memory({4, 6}, Striding::Reversed), {24}),
                              reshape(slice(transposed, 0, number(0), 0), {2, 0}), detach(x)}) {
    EXPECT_FALSE(view->is_pending()) << listing_of({&view, 1});
  }
  for (const NodeRef& view : {reshape(transposed, {24}), contiguous(transposed), concat({x, x}, 0),
                              slice(x, 0, placeholder(DType::Int64, {}), 2)}) {
    EXPECT_TRUE(view->is_pending()) << listing_of({&view, 1});
  }
}

TEST(Strides, ReachAndOverlapAgreeWithTheAddresses) {
  Dice dice(2);
  for (int trial = 0; trial < 2000; ++trial) {
    const Shape shape{dice.between(1, 3), dice.between(1, 3), dice.between(1, 3)};
    const Strides strides{dice.between(-9, 9), dice.between(-4, 4), dice.between(-2, 2)};
    const std::vector<int64_t> offsets = offsets_of(shape, strides);
    const std::set<int64_t> distinct(offsets.begin(), offsets.end());
    const Reach reach = reach_of(shape, strides);
    ASSERT_EQ(std::pair(reach.begin, reach.end - 1),
              std::pair(*distinct.begin(), *distinct.rbegin()));
    ASSERT_TRUE(!is_non_overlapping(shape, strides) || distinct.size() == offsets.size());
    ASSERT_EQ(is_row_major(shape, strides), offsets == offsets_of({shape.numel()}, {1}));
  }
}

}  // namespace
}  // namespace frit::test
