/// Graphs that once went wrong, as the random tests shrank them. They run on the same targets.
#include "api/handle.h"
#include "graph/build.h"
#include "support/support.h"

namespace frit::test {
namespace {

using namespace graph;

NodeRef input(const Shape& shape, DType dtype = DType::Float32) {
  return api::node_of(random_input(shape, dtype, {.whole = true}));
}

TEST(Regression, ARowThatIsAllPaddingLoadsNothing) {
  const NodeRef column = pad(input({2, 1}), {{1, 1}, {}}, constant(0, DType::Float32));
  const NodeRef product = elementwise(Op::Mul, {column, input({300})});
  EXPECT_THAT(api::wrap(product), MatchesReference());
}

}  // namespace
}  // namespace frit::test
