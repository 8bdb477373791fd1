/// The other tests are only as strict as the reference evaluator, so this pins what it allows.
#include "reference/reference.h"

#include "graph/ir/build.h"
#include "graph/ir/fail.h"
#include "support/listing.h"
#include "support/support.h"

namespace frit::test {
namespace {

using namespace graph;

NodeRef vector_of(const std::vector<double>& values, DType dtype = DType::Float32) {
  std::vector<NodeRef> parts;
  parts.reserve(values.size());
  for (const double value : values) {
    parts.push_back(reshape(constant(value, dtype), {1}));
  }
  return concat(parts, 0);
}

TEST(Reference, AllowsWhatTheNumericsDoAndNoMore) {
  const NodeRef x = vector_of({3, 1, NAN, 1});
  const NodeRef tenths = vector_of({0.1, 0.2, 0.7});
  const NodeRef total = reduce(Op::Add, tenths, {0});
  const NodeRef one = constant(1, DType::Float32);
  const std::vector<std::pair<NodeRef, std::string>> rows{
      {elementwise(Op::Neg, {vector_of({0, 1.5})}), "-0, -1.5"},
      {elementwise(Op::Exp, {one}), "2.7182808 to 2.7182827"},
      {reduce(Op::Add, vector_of({1e6, 0.25, -3}), {0}), "999997.25"},
      {total, "0.99999976 to 1.0000002"},
      {elementwise(Op::Less, {total, vector_of({0.999, 1, 1.001})}), "0, anything, 1"},
      {contract(vector_of({1, 2}), vector_of({3, -4}), {{}, {}, {0}, {0}}), "-5"},
      {scan(Op::Mul, vector_of({16, 9, -1}, DType::Int8), 0), "16, -112, 112"},
      {sort(x, 0, true, 4), "2, 0, 1, 3"},
      {arg_reduce(Op::Minimum, x, 0), "2"},
      {pad(x, {{-1, 1, 1}}, constant(7, DType::Float32)), "7, 1, 7, nan, 7, 1, 7"},
      {window(iota(6), 0, 2, 2, 3), "0, 3, 2, 5"},
      {scatter({}, tenths, vector_of({5, 6}), {vector_of({2, -1}, DType::Int32)}, true),
       "0.1, 0.2, 6"},
  };
  for (const auto& [node, expected] : rows) {
    const std::vector<Estimates> values = reference_values({&node, 1});
    std::vector<std::string> elements;
    for (const Estimate& element : values[0]) {
      elements.push_back(to_string(element, node->dtype));
    }
    EXPECT_EQ(fmt::format("{}", fmt::join(elements, ", ")), expected) << listing_of({&node, 1});
  }
}

TEST(Reference, TellsZerosAndNaNApart) {
  EXPECT_FALSE(admits(point(0.0), point(-0.0), DType::Float32));
  EXPECT_FALSE(admits(interval(-INFINITY, INFINITY), point(NAN), DType::Float32));
  EXPECT_FALSE(admits(point(NAN), point(1), DType::Float32));
  EXPECT_TRUE(admits(point(NAN), point(-NAN), DType::Float32));
}

}  // namespace
}  // namespace frit::test
