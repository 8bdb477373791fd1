// The pool, and the bounded map behind the caches.

#include <cstring>

#include <frit/frit.h>

#include "runtime/cache/lru_cache.h"
#include "runtime/memory/pool.h"
#include "support/support.h"

namespace frit::test {
namespace {

using runtime::allocate;
using runtime::pooled_bytes;

TEST(Pool, BlocksAreAlignedAndWasteLittle) {
  for (const int64_t bytes : {0, 1, 960, 961, 1024, 1025, 100'000, 2 << 20, (5 << 20) + 1}) {
    release_cached_memory();
    std::shared_ptr<void> block = allocate(bytes);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(block.get()) % 64, 0) << bytes;
    std::memset(block.get(), 1, bytes);
    block.reset();
    EXPECT_LE(pooled_bytes(), bytes + bytes / 4);
    EXPECT_TRUE(bytes < 1024 || pooled_bytes() >= bytes) << bytes;
  }
}

TEST(Pool, ReusesABlockUntilItIsReleased) {
  const void* freed = allocate(3 << 20).get();
  EXPECT_EQ(allocate((3 << 20) - 1000).get(), freed);
  release_cached_memory();
  EXPECT_EQ(pooled_bytes(), 0);
}

TEST(Pool, KeepsABoundedShareOfMemory) {
  const int64_t memory = runtime::memory_limit();
  std::vector<std::shared_ptr<void>> blocks(12);
  for (auto& block : blocks) {
    block = allocate(memory / 64);
  }
  blocks.clear();
  EXPECT_THAT(pooled_bytes(), testing::AllOf(testing::Gt(0), testing::Le(memory / 8)));
  release_cached_memory();
}

TEST(Pool, MakesRoomAsLiveMemoryNearsTheLimit) {
  release_cached_memory();
  runtime::set_memory_limit(256 << 20);
  allocate(64 << 20);
  allocate(16 << 20);
  EXPECT_EQ(pooled_bytes(), 16 << 20);
  const std::shared_ptr<void> weights = runtime::allocate_unpooled(250 << 20);
  EXPECT_EQ(pooled_bytes(), 0);
  runtime::set_memory_limit(0);
}

TEST(Release, ForgetsTheKernelsThatNothingHolds) {
  const Tensor x = tensor({1, 2, 3});
  const auto held = [](const Tensor& t) { return t * 5; };
  const auto compiled = compile(held);
  compiled(x);
  eval(x * 7);
  release_cached_memory();
  EXPECT_EQ(kernels_compiled_by([&] { EXPECT_THAT(compile(held)(x), HasValues({5, 10, 15})); }), 0);
  EXPECT_EQ(kernels_compiled_by([&] { EXPECT_THAT(x * 7, HasValues({7, 14, 21})); }), 1);
}

TEST(LruCache, ForgetsWhatWasUsedLongestAgo) {
  runtime::LruCache<int> cache(2, 10);
  cache.insert("a", 1);
  cache.insert("b", 2);
  cache.insert("b", 3);
  EXPECT_EQ(cache.find("b"), 3);
  EXPECT_EQ(cache.find("a"), 1);
  EXPECT_EQ(cache.insert("c", 4).front().value, 3);
  EXPECT_EQ(cache.find("b"), 0);
  EXPECT_EQ(cache.find("a"), 1);
  cache.insert("a key beyond the bound", 5);
  EXPECT_EQ(cache.find("a"), 0);
  EXPECT_EQ(cache.find("a key beyond the bound"), 5);
}

}  // namespace
}  // namespace frit::test
