/// Labels and random keys are objects that users hold, so they need not die in order.

#include <memory>
#include <thread>

#include "frit/frit.h"
#include "support/support.h"

namespace frit::test {
namespace {

using testing::HasSubstr;
using testing::Not;

std::unique_ptr<RandomKey> make_key(int64_t key) {
  return std::make_unique<RandomKey>(tensor(key));
}

TEST(Scopes, AKeyMayReplaceAnother) {
  manual_seed(3);
  const Tensor unkeyed = rand({37});
  auto key = make_key(2);
  const Tensor keyed = rand({37});
  key.reset();

  manual_seed(3);
  key = make_key(1);
  key = make_key(2);
  EXPECT_THAT(rand({37}), IsIdenticalTo(keyed));
  key.reset();
  EXPECT_THAT(rand({37}), IsIdenticalTo(unkeyed));
}

TEST(Scopes, AKeyMayDieOnAnotherThread) {
  manual_seed(3);
  const Tensor unkeyed = rand({37});
  manual_seed(3);
  auto key = make_key(1);
  std::thread([&] { key.reset(); }).join();
  EXPECT_THAT(rand({37}), IsIdenticalTo(unkeyed));
}

TEST(Scopes, ALabelMayOutliveTheOneAroundIt) {
  const Tensor x = tensor({1.0F, 2.0F});
  auto outer = std::make_unique<Label>("encoder");
  auto inner = std::make_unique<Label>("gate");
  outer.reset();
  EXPECT_THAT(explain(exp(x)), HasSubstr("encoder.gate"));
  inner.reset();
  EXPECT_THAT(explain(exp(x)), Not(HasSubstr("encoder")));
}

}  // namespace
}  // namespace frit::test
