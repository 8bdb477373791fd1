/// Reading and writing files of tensors, whatever their format.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "frit/tensor.h"
#include "graph/fail.h"

namespace frit::api {

/// A file that is mapped for reading.
class InputFile {
 public:
  /// Throws for a path that is missing, a folder, an empty file or a Git LFS pointer.
  InputFile(std::string_view op, const std::string& path);

  std::string_view bytes() const { return bytes_; }
  /// Keeps the bytes mapped.
  const std::shared_ptr<void>& mapping() const { return mapping_; }

  /// The bytes that hold `what`. Throws if the file ends before they do.
  std::string_view section(std::string_view what, uint64_t offset, uint64_t size) const;
  /// A little-endian unsigned integer of `size` bytes.
  uint64_t integer_at(std::string_view what, uint64_t offset, uint64_t size) const;
  /// The bytes that a tensor takes. Throws if no tensor can have this shape.
  uint64_t size_of_tensor(const Shape& shape, DType dtype) const;

  /// Throws an Error that names the op and the file.
  template <typename... Arguments>
  [[noreturn]] void reject(fmt::format_string<Arguments...> format,
                           Arguments&&... arguments) const {
    fail("{}: {}", context_, fmt::format(format, std::forward<Arguments>(arguments)...));
  }

 private:
  std::string context_;
  std::shared_ptr<void> mapping_;
  std::string_view bytes_;
};

/// A file that takes the place of `path` on `commit`, and otherwise leaves no trace.
class OutputFile {
 public:
  OutputFile(std::string_view op, const std::string& path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::string_view bytes);
  /// A little-endian unsigned integer of `size` bytes.
  void write_integer(uint64_t value, size_t size);
  /// The elements in row-major order.
  void write_elements(const Tensor& tensor);
  void commit();

 private:
  void check(bool succeeded) const;

  std::string context_;
  std::filesystem::path destination_;
  std::filesystem::path temporary_;
  int descriptor_ = -1;
};

/// Text from a file, fit for a message: in quotes, with escapes, and cut short if it is long.
std::string excerpt(std::string_view text);

/// How many spaces make a header end where the data that follows it is aligned for vector loads.
inline size_t header_padding(size_t header_end) {
  constexpr size_t kAlignment = 64;
  return (kAlignment - header_end % kAlignment) % kAlignment;
}

}  // namespace frit::api
