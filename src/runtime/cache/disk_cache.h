/// Machine code that outlives the process. The cache is disposable: whatever goes wrong with it, a
/// kernel is simply compiled again.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace frit::runtime {

/// Each entry is a file that is named by a hash of its key, and starts with a hash of that key and
/// its contents. Threads and processes may share a folder.
class DiskCache {
 public:
  /// Thousands of kernels, which several large models do not fill.
  static constexpr int64_t kMostBytes = int64_t{256} << 20;

  /// The entries lie in a folder of this user's under `root`. As they are run, the cache stays
  /// empty if anyone else can write there. So it does for an empty `root`.
  explicit DiskCache(const std::filesystem::path& root, int64_t most_bytes = kMostBytes);

  std::optional<std::string> find(std::string_view key) const;
  /// Now and then it removes the entries that were used longest ago, down to the bound.
  void insert(std::string_view key, std::string_view contents) const;

 private:
  void trim() const;

  /// Empty if the cache is off.
  std::filesystem::path folder_;
  int64_t most_bytes_;
};

/// The path, size and time of the program or library that holds `address`, or nothing if that file
/// cannot be found.
std::string build_of(const void* address);

/// The one in FRIT_CACHE_DIR. A key must name the build of frit.
const DiskCache& disk_cache();

/// What `compile` gives, from the cache in FRIT_CACHE_DIR if this build of frit has put it there.
/// `key` must tell apart all else that the code depends on. It counts and logs what it compiles.
std::string cached_or_compiled(std::string_view name, std::string_view key,
                               const std::function<std::string()>& compile);

}  // namespace frit::runtime
