// Values that are refused when they are computed, and what a refused run leaves behind.

#include <frit/frit.h>

#include <array>
#include <numeric>

#include "support/support.h"

namespace frit::test {
namespace {

TEST(Checks, AnIntegerDivisionByZeroThrows) {
  const Tensor a = tensor({7, 8});
  for (const auto divide : {floor_divide, trunc_divide, remainder, fmod}) {
    EXPECT_THAT([&] { eval(divide(a, tensor({2, 0}))); }, ThrowsError("integer division by zero"));
    EXPECT_THAT([&] { eval(divide(a, 0)); }, ThrowsError("by zero"));
    EXPECT_THAT([&] { eval(divide(a.to(DType::UInt8), 256)); }, ThrowsError("by zero"));
    EXPECT_NO_THROW(eval(divide(a, tensor({2, -1})), divide(a, 0.0)));
  }
}

TEST(Checks, AProbabilityMustBeFromZeroToOne) {
  for (const double bad : {-0.1, 1.5, double{NAN}}) {
    EXPECT_THAT([&] { eval(bernoulli(input_of({0.5, bad}, {2}))); }, ThrowsError("from 0 to 1"));
  }
  EXPECT_THAT(bernoulli(input_of({0, 1}, {2})), HasValues({0, 1}));
}

TEST(Checks, EachGivesItsOwnMessageAndPassesGradients) {
  const Tensor x = input_of({1, -2}, {2});
  for (const char* message : {"first {}", "second"}) {
    EXPECT_THAT([&] { eval(checked(x, x > 0, message)); }, ThrowsError(message));
  }
  const auto loss = [](const Tensor& t) { return sum(square(checked(t, t < 5, "large"))); };
  EXPECT_THAT(grad(loss)(x), HasValues({2, -4}));
}

class RefusedRun : public testing::Test {
 protected:
  /// Whether the run threw. If so, it must have left the table as it was.
  bool throws(const Program& program, int64_t first, int64_t second) {
    std::iota(table.begin(), table.end(), 0.0F);
    const std::array<float, 64> before = table;
    float result = 0;
    try {
      program.run(std::array<void*, 3>{table.data(), &first, &second},
                  std::array<void*, 1>{&result});
    } catch (const Error&) {
      EXPECT_EQ(table, before);
      return true;
    }
    EXPECT_NE(table, before);
    return false;
  }

  Program storing(const Tensor& value, const Tensor& result) const {
    return Program({.inputs = {{t}, {i}, {j}}, .outputs = {{result}}, .stores = {{t, value}}});
  }

  std::array<float, 64> table{};
  const Tensor t = placeholder({64});
  const Tensor i = placeholder({}, DType::Int64);
  const Tensor j = placeholder({}, DType::Int64);
  const Tensor written = slice_update(t, full({2}, 100.0F), 0, i);
};

TEST_F(RefusedRun, WritesNothing) {
  for (const Program& program : {
           storing(t + take(t + 1, i) + take(t, j), sum(t)),
           storing(written, take(t, j)),
           storing(written, take(written, j)),
           storing(written, take(t, (sum(written) > 0) * j)),
           storing(index_put(written, {j}, 7), sum(written)),
           storing(written, (i % (j - 99)).to(DType::Float32)),
       }) {
    EXPECT_FALSE(throws(program, 3, 5));
    EXPECT_TRUE(throws(program, 99, 5));
    EXPECT_TRUE(throws(program, 3, 99));
  }
}

TEST_F(RefusedRun, StillUpdatesALargeCacheInPlace) {
  const Tensor cache = placeholder({4096, 64});
  const Tensor updated = slice_update(cache, take(cache, unsqueeze(j, 0), 0) + 1, 0, i);
  const Tensor best =
      take(updated, floor_divide(argmax(updated), 64), 0) + take(updated[0], argmax(updated) % 64);
  const Program program(
      {.inputs = {{cache}, {i}, {j}}, .outputs = {{best}}, .stores = {{cache, updated}}});
  EXPECT_LT(program.arena_bytes(), 4096 * 64) << program.explain();
}

}  // namespace
}  // namespace frit::test
