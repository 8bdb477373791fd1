#include "runtime/cache/disk_cache.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <llvm/Support/BLAKE3.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <sstream>
#include <vector>

#include "graph/ir/fail.h"
#include "runtime/debug/counters.h"
#include "runtime/debug/dump.h"
#include "runtime/support/settings.h"

namespace frit::runtime {
namespace {

namespace fs = std::filesystem;

constexpr size_t kHashLength = 32;
/// Listing the folder costs more than an entry does, so it is done about this often for each time
/// that the bound is written.
constexpr int64_t kTrimsPerBound = 16;

std::string hash_of(std::string_view first, std::string_view second = "") {
  llvm::BLAKE3 hasher;
  hasher.update(first);
  hasher.update(second);
  return fmt::format("{:02x}", fmt::join(hasher.final<kHashLength / 2>(), ""));
}

// Read as frit is loaded, since its file may be replaced while it runs.
const std::string kBuild = build_of(reinterpret_cast<const void*>(&hash_of));

}  // namespace

DiskCache::DiskCache(const fs::path& root, int64_t most_bytes) : most_bytes_(most_bytes) {
  if (root.empty()) {
    return;
  }
  std::error_code ignored;
  const fs::path folder = fs::absolute(root, ignored) / fmt::format("kernels-{}", geteuid());
  fs::create_directories(root, ignored);
  mkdir(folder.c_str(), S_IRWXU);
  struct stat status{};
  if (lstat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
      status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0) {
    folder_ = folder;
  }
}

std::optional<std::string> DiskCache::find(std::string_view key) const {
  if (folder_.empty()) {
    return std::nullopt;
  }
  const std::string name = hash_of(key);
  std::ostringstream file;
  file << std::ifstream(folder_ / name, std::ios::binary).rdbuf();
  std::string entry = std::move(file).str();
  if (entry.size() < kHashLength ||
      !entry.starts_with(hash_of(name, std::string_view(entry).substr(kHashLength)))) {
    return std::nullopt;
  }
  std::error_code ignored;
  fs::last_write_time(folder_ / name, fs::file_time_type::clock::now(), ignored);
  return entry.erase(0, kHashLength);
}

void DiskCache::insert(std::string_view key, std::string_view contents) const {
  if (folder_.empty()) {
    return;
  }
  const std::string name = hash_of(key);
  const std::string entry = hash_of(name, contents).append(contents);
  std::string temporary = folder_ / "new-XXXXXX";
  const int file = mkostemp(temporary.data(), O_CLOEXEC);
  if (file < 0) {
    return;
  }
  const bool is_written = write(file, entry.data(), entry.size()) == std::ssize(entry);
  if (close(file) != 0 || !is_written || rename(temporary.c_str(), (folder_ / name).c_str()) != 0) {
    unlink(temporary.c_str());
  }
  // The hash is the dice, so that short processes, which count nothing, take their turns too.
  const int64_t draw = std::stoll(name.substr(0, 15), nullptr, 16) % most_bytes_;
  if (draw < std::ssize(entry) * kTrimsPerBound) {
    trim();
  }
}

// Other processes may be removing the same files.
void DiskCache::trim() const {
  struct File {
    fs::file_time_type used;
    int64_t bytes = 0;
    fs::path path;
  };
  std::vector<File> files;
  std::error_code error;
  for (fs::directory_iterator each(folder_, error), end; each != end; each.increment(error)) {
    File file{each->last_write_time(error), static_cast<int64_t>(each->file_size(error)), *each};
    if (!error) {
      files.push_back(std::move(file));
    }
  }
  std::ranges::sort(files, std::greater(), &File::used);
  int64_t bytes = 0;
  for (const File& file : files) {
    bytes += file.bytes;
    if (bytes > most_bytes_) {
      fs::remove(file.path, error);
    }
  }
}

std::string build_of(const void* address) {
  Dl_info library;
  struct stat status{};
  if (dladdr(address, &library) == 0 || stat(library.dli_fname, &status) != 0) {
    return "";
  }
  return fmt::format("{} {} {}.{}", library.dli_fname, status.st_size, status.st_mtim.tv_sec,
                     status.st_mtim.tv_nsec);
}

const DiskCache& disk_cache() {
  static const auto* const cache = new DiskCache(kBuild.empty() ? "" : cache_folder());
  return *cache;
}

std::string cached_or_compiled(std::string_view name, std::string_view key,
                               const std::function<std::string()>& compile) {
  const std::string whole_key = fmt::format("{}\n{}", kBuild, key);
  if (std::optional<std::string> code = disk_cache().find(whole_key)) {
    if (is_debugging(Topic::Cache)) {
      log(fmt::format("cache: read {} from the disk", name));
    }
    return std::move(*code);
  }
  const auto start = std::chrono::steady_clock::now();
  std::string code = compile();
  ++counters.kernels_compiled;
  if (is_debugging(Topic::Cache)) {
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    log(fmt::format("cache: compiled {} to {} bytes in {:.1f} ms", name, code.size(),
                    time.count()));
  }
  disk_cache().insert(whole_key, code);
  return code;
}

}  // namespace frit::runtime
