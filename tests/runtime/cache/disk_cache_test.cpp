#include "runtime/cache/disk_cache.h"

#include <unistd.h>

#include <fstream>
#include <thread>

#include "support/support.h"

namespace frit::test {
namespace {

namespace fs = std::filesystem;
using runtime::DiskCache;

class OnDisk : public testing::Test {
 protected:
  void TearDown() override { fs::remove_all(root_); }

  std::vector<fs::path> files() const {
    return {fs::directory_iterator(folder_), fs::directory_iterator()};
  }

  const fs::path& root() const { return root_; }
  const fs::path& folder() const { return folder_; }

 private:
  fs::path root_ = fs::temp_directory_path() / ("frit_disk_cache_" + std::to_string(getpid()));
  fs::path folder_ = root_ / ("kernels-" + std::to_string(geteuid()));
};

TEST_F(OnDisk, AnEntryIsFoundByItsOwnKeyAlone) {
  const std::string code("a\0b\r\n", 5);
  DiskCache(root()).insert("key", code);
  EXPECT_EQ(DiskCache(root()).find("key"), code);
  EXPECT_EQ(DiskCache(root()).find("other"), std::nullopt);
  EXPECT_EQ(fs::status(folder()).permissions(), fs::perms::owner_all);
}

TEST_F(OnDisk, ADamagedEntryIsMissingAndCanBeReplaced) {
  const DiskCache cache(root());
  const std::vector<std::function<void(const fs::path&)>> damages{
      [](const fs::path& file) { fs::resize_file(file, 0); },
      [](const fs::path& file) { fs::resize_file(file, fs::file_size(file) - 1); },
      [](const fs::path& file) { std::fstream(file).seekp(-2, std::ios::end) << '#'; }};
  for (const auto& damage : damages) {
    cache.insert("key", "machine code");
    EXPECT_EQ(cache.find("key"), "machine code");
    damage(files().at(0));
    EXPECT_EQ(cache.find("key"), std::nullopt);
  }
}

TEST_F(OnDisk, AnEntryUnderAnotherNameIsNotTaken) {
  const DiskCache cache(root());
  cache.insert("a", "code of a");
  cache.insert("b", "code of b");
  const std::vector<fs::path> both = files();
  fs::copy_file(both.at(0), both.at(1), fs::copy_options::overwrite_existing);
  EXPECT_NE(cache.find("a").has_value(), cache.find("b").has_value());
}

TEST_F(OnDisk, ItForgetsWhatWasUsedLongestAgo) {
  constexpr int kBound = 16 << 10;
  const DiskCache cache(root(), kBound);
  const std::string code(1000, 'x');
  for (int n = 0; n < 100; ++n) {
    cache.insert(std::to_string(n), code);
    ASSERT_EQ(cache.find("0"), code);
  }
  EXPECT_LE(files().size() * code.size(), kBound);
  EXPECT_EQ(cache.find("1"), std::nullopt);
}

TEST_F(OnDisk, AFolderThatOthersCanWriteIsNotRead) {
  DiskCache(root()).insert("key", "code");
  fs::permissions(folder(), fs::perms::others_write, fs::perm_options::add);
  EXPECT_EQ(DiskCache(root()).find("key"), std::nullopt);
}

TEST_F(OnDisk, AFolderThatCannotBeMadeIsNoError) {
  fs::create_directories(root());
  std::ofstream(root() / "file") << "not a folder";
  const DiskCache cache(root() / "file" / "cache");
  cache.insert("key", "code");
  EXPECT_EQ(cache.find("key"), std::nullopt);
}

TEST_F(OnDisk, AReaderNeverMeetsHalfAnEntry) {
  const std::string code(1 << 18, 'x');
  const DiskCache cache(root());
  cache.insert("key", code);
  const std::jthread writer([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      DiskCache(root()).insert("key", code);
    }
  });
  for (int n = 0; n < 100; ++n) {
    ASSERT_TRUE(cache.find("key") == code);
  }
}

}  // namespace
}  // namespace frit::test
