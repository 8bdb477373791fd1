// An input is tried as a whole entry, and then as the contents of a sound entry, which its first
// bytes say how to damage. The cache may take only an entry that it would have written itself.
#include "runtime/cache/disk_cache.h"

#include <iterator>

#include "fuzzer.h"

void frit::fuzz::try_input(std::string_view input) {
  namespace fs = std::filesystem;
  static const fs::path root = scratch_path("cache");
  static const runtime::DiskCache cache(root);
  cache.insert("key", input);
  require(cache.find("key") == input, "a sound entry is not found");

  const fs::path file = *fs::directory_iterator(*fs::directory_iterator(root));
  const auto read_entry = [&] {
    std::ifstream stream(file, std::ios::binary);
    return std::string(std::istreambuf_iterator<char>(stream), {});
  };
  std::string damaged = read_entry();
  if (input.size() >= 3) {
    const auto number = [&](size_t at) { return static_cast<uint8_t>(input[at]); };
    damaged.replace(number(0) % damaged.size(), number(1), input.substr(3, number(2)));
  }
  for (const std::string_view entry : {input, std::string_view(damaged)}) {
    write_file(file, entry);
    if (const std::optional<std::string> contents = cache.find("key")) {
      cache.insert("key", *contents);
      require(read_entry() == entry, "a damaged entry is taken");
    }
  }
}
