#include "graph/ir/build.h"

#include "graph/ir/fail.h"
#include "graph/ir/shape.h"
#include "graph/symbolic/symbolic.h"
#include "support/support.h"

namespace frit::test {
namespace {

using namespace graph;

NodeRef floats(const Shape& shape) { return placeholder(DType::Float32, shape); }
NodeRef integers(const Shape& shape) { return placeholder(DType::Int64, shape); }
NodeRef number(int64_t value) { return constant(value, DType::Int64); }
NodeRef add(const NodeRef& a, const NodeRef& b) { return elementwise(Op::Add, {a, b}); }

void expect_types(const std::vector<std::pair<NodeRef, std::string>>& rows) {
  for (const auto& [node, type] : rows) {
    EXPECT_EQ(fmt::format("{} {}", node->dtype, node->shape), type) << info(node->op).name;
  }
}

class ShapeRules : public testing::Test {
 protected:
  const NodeRef x = floats({2, 3, 8});
  const NodeRef fill = constant(0, DType::Float32);
};

TEST_F(ShapeRules, GiveEachPrimitivesDTypeAndShape) {
  expect_types({
      {iota(5), "int64 [5]"},
      {add(floats({3, 1}), floats({2, 1, 4})), "float32 [2, 3, 4]"},
      {add(floats({0}), floats({2, 1})), "float32 [2, 0]"},
      {elementwise(Op::Less, {x, fill}), "bool [2, 3, 8]"},
      {elementwise(Op::Select, {placeholder(DType::Bool, {4, 1}), floats({5}), fill}),
       "float32 [4, 5]"},
      {bitcast(x, DType::Int32), "int32 [2, 3, 8]"},
      {reshape(x, {6, 1, 8}), "float32 [6, 1, 8]"},
      {expand(floats({3, 1}), {2, 3, 0}), "float32 [2, 3, 0]"},
      {permute(x, {-1, 0, 1}), "float32 [8, 2, 3]"},
      {slice(x, -1, number(7), 3, -3), "float32 [2, 3, 3]"},
      {slice(x, 1, number(99), 0), "float32 [2, 0, 8]"},
      {window(x, 2, 3, 2, 2), "float32 [2, 3, 2, 3]"},
      {pad(x, {{1, 0}, {0, 0, 2}, {-1, -2}}, fill), "float32 [3, 7, 5]"},
      {pad(floats({0}), {{1, 2, 5}}, fill), "float32 [3]"},
      {concat({x, floats({2, 0, 8}), x}, -2), "float32 [2, 6, 8]"},
      {reduce(Op::Add, cast(x, DType::Float16), {2, 0}), "float16 [3]"},
      {reduce(Op::Maximum, floats({4, 0}), {1}), "float32 [4]"},
      {arg_reduce(Op::Minimum, x, 1), "int64 [2, 8]"},
      {contract(x, floats({8, 5, 3}), {{1}, {2}, {2}, {0}}), "float32 [3, 2, 5]"},
      {contract(floats({2}), floats({3}), {}), "float32 [2, 3]"},
      {scan(Op::Mul, x, 0), "float32 [2, 3, 8]"},
      {sort(x, 2, true, 5), "int64 [2, 3, 5]"},
      {gather(x, {integers({4, 1}), integers({}), integers({7})}, false), "float32 [4, 7]"},
      {scatter(Op::Add, floats({9}), floats({4, 1}), {integers({7})}, true), "float32 [9]"},
      {update(x, floats({2, 3, 2}), {{2, integers({}), 3}}), "float32 [2, 3, 8]"},
      {store(x, fill), "float32 [2, 3, 8]"},
  });
}

TEST_F(ShapeRules, CarrySymbolicSizes) {
  const Dim s = size_symbol("S", 4, 1024);
  const NodeRef rows = floats({s, 8});
  expect_types({
      {add(rows, floats({s, 1})), "float32 [S, 8]"},
      {reshape(rows, {s * 2, 4}), "float32 [2*S, 4]"},
      {concat({rows, rows, floats({1, 8})}, 0), "float32 [2*S + 1, 8]"},
      {pad(rows, {{1, 2}, {}}, fill), "float32 [S + 3, 8]"},
      {window(pad(rows, {{1, 1}, {}}, fill), 0, 3, 1), "float32 [S, 8, 3]"},
      {slice(concat({rows, rows}, 0), 0, number(0), s, 2), "float32 [S, 8]"},
      {contract(rows, rows, {{}, {}, {1}, {1}}), "float32 [S, S]"},
  });
  EXPECT_THAT([&] { add(rows, floats({s + 1, 8})); }, ThrowsError("the sizes S and S + 1 differ"));
}

TEST_F(ShapeRules, NameTheCauseOfEachMisuse) {
  const NodeRef remote = placeholder(DType::Float32, {8}, {DeviceKind::Cuda, 0});
  const std::vector<std::pair<std::function<void()>, std::string>> rows{
      {[&] { floats({2, -1}); }, "negative size"},
      {[&] { floats({1LL << 40, 1LL << 40}); }, "overflows"},
      {[&] { floats({0, 1LL << 40, 1LL << 40}); }, "overflows"},
      {[&] { floats(std::vector<Dim>(kMaxRank + 1, 1)); }, "at most 24 axes"},
      {[&] { add(x, floats({3})); }, "add: cannot broadcast [2, 3, 8] with [3]"},
      {[&] { add(x, integers({})); }, "float32 and int64 differ"},
      {[&] { add(x, remote); }, "on cpu and cuda:0"},
      {[&] { elementwise(Op::Exp, {integers({})}); }, "exp: is not defined for int64"},
      {[&] { elementwise(Op::Select, {x, x, x}); }, "the condition is bool"},
      {[&] { bitcast(x, DType::Int64); }, "of one size"},
      {[&] { reshape(x, {7, 7}); }, "48 and 49 elements"},
      {[&] { expand(x, {4, 3, 8}); }, "only an axis of size 1 stretches"},
      {[&] { permute(x, {0, 1}); }, "needs 3 axes"},
      {[&] { permute(x, {0, 2, -1}); }, "axis 2 is repeated"},
      {[&] { slice(x, 3, number(0), 1); }, "use an axis from -3 to 2"},
      {[&] { slice(x, 2, number(0), 1, 0); }, "step cannot be zero"},
      {[&] { slice(x, 2, number(2), 4, 2); }, "index 8 is out of range"},
      {[&] { slice(x, 2, integers({}), 9, -1); }, "index 8 is out of range"},
      {[&] { slice(x, 2, fill, 1); }, "0-d int64"},
      {[&] { window(x, 2, 5, 1, 2); }, "spans 9"},
      {[&] { window(x, 2, 2, 0); }, "must be positive"},
      {[&] { pad(x, {{}, {}, {-5, -5}}, fill); }, "negative size"},
      {[&] { concat({x, floats({2, 4, 7})}, 1); }, "other sizes differ"},
      {[&] { concat({}, 0); }, "at least one"},
      {[&] { reduce(Op::Add, fill, {0}); }, "has no axes"},
      {[&] { arg_reduce(Op::Maximum, floats({0}), 0); }, "is empty"},
      {[&] { contract(x, x, {{}, {}, {0}, {1}}); }, "differ in size"},
      {[&] { sort(x, 0, false, 3); }, "cannot take 3"},
      {[&] { gather(x, {integers({})}, false); }, "takes 3 indices"},
      {[&] { gather(floats({4}), {fill}, false); }, "indices are integers"},
      {[&] { gather(floats({0}), {integers({1})}, false); }, "every index is out of range"},
      {[&] { update(x, floats({2, 2, 2}), {{2, number(0)}}); }, "does not fit"},
      {[&] { update(x, floats({2, 3, 2}), {{2, number(7)}}); }, "index 8 is out of range"},
      {[&] { store(add(x, x), x); }, "only a placeholder"},
  };
  for (const auto& [misuse, message] : rows) {
    EXPECT_THAT(misuse, ThrowsError(message));
  }
  EXPECT_EQ(add(remote, fill)->device, remote->device);
}

TEST(Nodes, ALongChainIsFreedWithoutRecursion) {
  const NodeRef first = floats({});
  NodeRef last = first;
  for (int i = 0; i < 1'000'000; ++i) {
    last = elementwise(Op::Neg, {last});
  }
  EXPECT_EQ(last->depth(), 1'000'000);
  last = {};
  EXPECT_EQ(first->references(), 1);
}

TEST(Nodes, SettingTheCellReleasesTheOperands) {
  const NodeRef operand = iota(0);
  const NodeRef computed = elementwise(Op::Neg, {operand});
  const NodeRef failed = elementwise(Op::Abs, {operand});
  computed->realize({.strides = {1}});
  failed->set_failure(std::make_exception_ptr(Error("it went wrong")));
  EXPECT_EQ(operand->references(), 1);
  EXPECT_NE(computed->buffer(), nullptr);
  EXPECT_THAT([&] { failed->rethrow_failure(); }, ThrowsError("it went wrong"));
  EXPECT_THROW(computed->realize({}), InternalError);
}

}  // namespace
}  // namespace frit::test
