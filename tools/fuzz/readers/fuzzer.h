/// What the fuzzers share. Each defines `try_input`, which aborts or throws on a fault.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string_view>
#include <vector>

#include "api/tensor/handle.h"
#include "frit/error.h"

namespace frit::fuzz {

void try_input(std::string_view input);

inline void require(bool holds, std::string_view what) {
  if (!holds) {
    std::fprintf(stderr, "fault: %.*s\n", static_cast<int>(what.size()), what.data());
    std::abort();
  }
}

/// run.sh gives each run a TMPDIR of its own.
inline std::filesystem::path scratch_path(std::string_view name) {
  return std::filesystem::temp_directory_path() / name;
}

/// A new file, since a file system may flush one that is overwritten.
inline void write_file(const std::filesystem::path& path, std::string_view bytes) {
  std::filesystem::remove(path);
  std::ofstream(path, std::ios::binary) << bytes;
}

/// A file may be refused only by a short Error that names it.
template <typename Read>
void read_or_refuse(const Read& read) {
  constexpr size_t kLongestMessage = 4096;
  try {
    read();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    require(message.starts_with("frit: load_") && message.size() < kLongestMessage, message);
  }
}

/// Reads each element, which cannot take more bytes than the file had.
inline void read_elements(const Tensor& tensor, size_t file_size) {
  eval(tensor);  // which throws for a dtype that frit lacks
  const size_t bytes = (tensor.numel() * size_of(tensor.dtype())).value();
  require(bytes <= file_size, "a tensor is larger than its file");
  std::vector<std::byte> elements(bytes);
  api::copy_out(tensor, elements.data());
}

}  // namespace frit::fuzz

// NOLINTNEXTLINE(readability-identifier-naming,misc-definitions-in-headers)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  frit::fuzz::try_input({reinterpret_cast<const char*>(data), size});
  return 0;
}
