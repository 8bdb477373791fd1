// What load_gguf reads and refuses. tests/python/test_chat.py checks each format against the gguf
// package.

#include <unistd.h>

#include <filesystem>
#include <fstream>

#include <frit/frit.h>

#include "support/support.h"

namespace frit::test {
namespace {

template <typename Number>
std::string bytes(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

std::string text(const std::string& words) { return bytes<uint64_t>(words.size()) + words; }

/// One setting, and one row of Q8_0 whose scale is a half and whose codes are all 65.
struct File {
  uint32_t version = 3;
  uint64_t tensors = 1;
  std::string setting = text("size") + bytes(4) + bytes(7);
  uint64_t columns = 32;
  uint32_t type = 8;
  size_t missing = 0;

  Gguf load(bool map = false) const {
    std::string all = "GGUF" + bytes(version) + bytes(tensors) + bytes<uint64_t>(1) + setting +
                      text("w") + bytes(2) + bytes(columns) + bytes<uint64_t>(1) + bytes(type) +
                      bytes<uint64_t>(0);
    all.resize((all.size() + 31) / 32 * 32);
    all += bytes<uint16_t>(0x3800) + std::string(32 - missing, 'A');
    const std::filesystem::path path =
        testing::TempDir() + "frit-" + std::to_string(getpid()) + ".gguf";
    const std::shared_ptr<void> removal(nullptr,
                                        [&](void* /*unused*/) { std::filesystem::remove(path); });
    std::ofstream(path, std::ios::binary) << all;
    return load_gguf(path, {.map = map});
  }
};

TEST(Gguf, GivesMetadataAndTensorsThatStayQuantized) {
  for (const bool map : {false, true}) {
    const Gguf file = File().load(map);
    EXPECT_EQ(std::get<int64_t>(file.metadata.at("size")), 7);
    const Quantized& weight = file.tensors.at("w");
    EXPECT_EQ(weight.format(), "Q8_0");
    EXPECT_THAT(weight.stored(), HasShape({1, 34}));
    EXPECT_THAT(linear(ones({32}), weight), HasValues({32 * 32.5}));
    EXPECT_THAT(max(embedding(tensor({0, 0}), weight)), HasValues({32.5}));
  }
}

TEST(Gguf, NamesWhatIsWrongWithAFile) {
  const auto loading = [](const File& file) { return [=] { file.load(); }; };
  EXPECT_THAT(loading({.version = 1}), ThrowsError("version 1"));
  EXPECT_THAT(loading({.version = 3 << 24}), ThrowsError("big-endian"));
  EXPECT_THAT(loading({.tensors = uint64_t{1} << 60}),
              ThrowsError("the number of tensors is 1152921504606846976"));
  EXPECT_THAT(loading({.setting = text("split.count") + bytes(4) + bytes(3)}),
              ThrowsError("one of the 3 parts"));
  EXPECT_THAT(loading({.setting = text("a") + bytes(9) + bytes(0) + bytes(UINT64_MAX)}),
              ThrowsError("the length of the metadata"));
  EXPECT_THAT(loading({.columns = 31}), ThrowsError("not whole blocks of Q8_0"));
  EXPECT_THAT(loading({.type = 11}), ThrowsError("the type Q3_K"));
  EXPECT_THAT(loading({.missing = 1}), ThrowsError("truncated"));
}

}  // namespace
}  // namespace frit::test
