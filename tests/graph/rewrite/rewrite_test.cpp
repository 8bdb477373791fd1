#include "graph/rewrite/rewrite.h"

#include <cmath>

#include "graph/ir/build.h"
#include "graph/ir/fail.h"
#include "reference/reference.h"
#include "support/listing.h"
#include "support/support.h"

namespace frit::test {
namespace {

using namespace graph;

/// All the roots become instructions, and the first is the output.
Graph simplified(const std::vector<NodeRef>& roots) {
  Graph graph = graph_of(roots);
  graph.outputs.resize(1);
  return simplify(graph);
}

void expect_ops(const std::vector<std::pair<std::vector<NodeRef>, std::string>>& rows) {
  for (const auto& [roots, expected] : rows) {
    std::vector<std::string_view> names;
    for (const Instruction& instruction : simplified(roots).instructions) {
      names.push_back(display_name(instruction));
    }
    EXPECT_EQ(fmt::format("{}", fmt::join(names, " ")), expected) << listing_of(roots);
  }
}

NodeRef on(Op op, const NodeRef& a) { return elementwise(op, {a}); }
NodeRef on(Op op, const NodeRef& a, const NodeRef& b) { return elementwise(op, {a, b}); }
NodeRef real(double value) { return constant(value, DType::Float32); }

class Rewrites : public testing::Test {
 protected:
  const NodeRef x = placeholder(DType::Float32, {4, 4});
  const NodeRef y = placeholder(DType::Float32, {4, 4});
};

TEST_F(Rewrites, ShareEqualExpressionsAndNoOthers) {
  using enum Op;
  expect_ops({
      {{on(Add, on(Exp, x), on(Exp, x))}, "buffer exp add"},
      {{on(Sub, on(Mul, x, y), on(Mul, y, x))}, "buffer buffer mul sub"},
      {{on(Mul, on(Sub, x, y), on(Sub, y, x))}, "buffer buffer sub sub mul"},
      {{on(Sub, reduce(Add, x, {0}), reduce(Add, x, {0}))}, "buffer sum sub"},
      {{on(Sub, reduce(Add, x, {0}), reduce(Add, x, {1}))}, "buffer sum sum sub"},
      {{on(Sub, reduce(Add, x, {0}), reduce(Maximum, x, {0}))}, "buffer sum max sub"},
      {{on(Sub, sort(x, 0, true, 4), sort(x, 0, false, 4))}, "buffer sort sort sub"},
      {{on(Sub, on(Div, x, real(0.0)), on(Div, x, real(-0.0)))},
       "buffer constant div constant div sub"},
  });
}

TEST_F(Rewrites, FoldConstantsAndOpsThatChangeNothing) {
  using enum Op;
  const NodeRef count = placeholder(DType::Int32, {4});
  expect_ops({
      {{on(Mul, x, on(Sub, real(2), real(1)))}, "buffer"},
      {{on(Div, detach(x), expand(real(1), {4, 4}))}, "buffer"},
      {{on(Mul, expand(real(1), {2, 4, 4}), x)}, "buffer expand"},
      {{on(Div, real(1), x)}, "constant buffer div"},
      {{on(Add, constant(0, DType::Int32), count)}, "buffer"},
      {{on(Sub, constant(0, DType::Int32), count)}, "constant buffer sub"},
      {{on(Add, expand(real(1), {4}), real(2))}, "constant expand"},
      {{elementwise(Select, {on(Less, real(2), real(1)), on(Exp, x), on(Log, x)})}, "buffer log"},
      {{reshape(reshape(x, {16}), {2, 8})}, "buffer reshape"},
      {{reshape(reshape(x, {16}), {4, 4})}, "buffer"},
  });
}

TEST_F(Rewrites, KeepWhatNaNOrASignedZeroOrRoundingWouldShow) {
  using enum Op;
  expect_ops({
      {{on(Mul, x, real(0))}, "buffer constant mul"},
      {{on(Add, x, real(0))}, "buffer constant add"},
      {{on(Sub, x, x)}, "buffer sub"},
      {{on(Div, x, x)}, "buffer div"},
      {{on(Equal, x, x)}, "buffer eq"},
      {{on(Add, on(Add, x, real(2)), real(3))}, "buffer constant add constant add"},
      {{cast(cast(x, DType::Float16), DType::Float32)}, "buffer cast cast"},
  });
}

TEST_F(Rewrites, DropWhatNoOutputOrStoreNeeds) {
  expect_ops({
      {{on(Op::Exp, x), on(Op::Log, y)}, "buffer exp"},
      {{on(Op::Exp, x), store(y, on(Op::Log, x)), on(Op::Neg, x)}, "buffer exp buffer log store"},
  });
}

void expect_folding_to_be_exact(const NodeRef& node) {
  const Graph graph = simplified({node});
  const Instruction& result = graph[graph.outputs[0].instruction];
  ASSERT_EQ(result.op, Op::Constant) << listing_of({&node, 1});
  const Estimate expected = reference_values({&node, 1})[0][0];
  const Estimate actual = load_element(&result.attributes.bits, result.dtype);
  EXPECT_TRUE(admits(expected, actual, node->dtype))
      << listing_of({&node, 1}) << "folds to " << to_string(actual, node->dtype);
}

TEST(Folding, GivesTheReferenceValueForEveryOpAndDType) {
  const std::vector<Scalar> values{
      0, -0.0, 1, -1, 0.1, 200, -128, 65504, 1e-40, 3e38, -INFINITY, (1LL << 60) + (1LL << 36) + 1};
  for (const DType dtype : kAllDTypes) {
    for (const Scalar& value : values) {
      const NodeRef a = constant(value, dtype);
      for (const DType target : kAllDTypes) {
        expect_folding_to_be_exact(cast(a, target));
      }
      for (const OpInfo& row : all_ops()) {
        if (row.fold == nullptr || row.op == Op::Cast || !accepts(row.op, dtype)) {
          continue;
        }
        for (const Scalar& other : values) {
          expect_folding_to_be_exact(row.arity == 1 ? on(row.op, a)
                                                    : on(row.op, a, constant(other, dtype)));
        }
      }
    }
  }
}

}  // namespace
}  // namespace frit::test
