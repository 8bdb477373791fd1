/// Reading files of tensors, whatever their format.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "frit/tensor.h"
#include "graph/ir/fail.h"

namespace frit::api {

/// A file that is open for reading. Another program's writes make a read throw.
class InputFile {
 public:
  /// Throws for a path that is missing, a folder, an empty file or a Git LFS pointer.
  InputFile(std::string_view op, const std::string& path);

  uint64_t size() const { return status_.st_size; }
  /// The first few dozen bytes.
  std::string_view start() const { return start_; }
  /// The op and the file, as errors begin.
  const std::string& context() const { return context_; }

  /// Throws if the file ends before the bytes that hold `what` do.
  void require(std::string_view what, uint64_t offset, uint64_t size) const;
  /// Those bytes.
  std::string section(std::string_view what, uint64_t offset, uint64_t size) const;
  /// Reads bytes that have been required.
  void read(uint64_t offset, uint64_t size, void* destination) const;
  /// All the bytes, which follow what is done to the file from then on.
  std::shared_ptr<void> map() const;
  /// A little-endian unsigned integer of `size` bytes.
  uint64_t integer_at(std::string_view what, uint64_t offset, uint64_t size) const;
  /// The bytes that a tensor takes. Throws if no tensor can have this shape.
  uint64_t size_of_tensor(const Shape& shape, DType dtype) const;
  /// Row-major bytes that have been required. They stay in the `mapping`, if there is one.
  Tensor tensor_at(uint64_t offset, const Shape& shape, DType dtype,
                   const std::shared_ptr<void>& mapping) const;

  /// The same on a mesh, of which it reads what this process holds.
  Tensor shards_at(uint64_t offset, const Shape& shape, DType dtype, Device mesh,
                   std::optional<int> axis) const;

  /// Throws an Error that names the op and the file.
  template <typename... Arguments>
  [[noreturn]] void reject(fmt::format_string<Arguments...> format,
                           Arguments&&... arguments) const {
    fail("{}: {}", context_, fmt::format(format, std::forward<Arguments>(arguments)...));
  }

 private:
  struct Descriptor {
    Descriptor() = default;
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    ~Descriptor();

    int number = -1;
  };

  std::string context_;
  Descriptor descriptor_;
  struct stat status_ = {};
  std::string start_;
};

void require_regular_file(std::string_view context, const struct stat& status);
void require_no_nul(std::string_view op, const std::string& path);

/// Text from a file, fit for a message: in quotes, with escapes, and cut short if it is long.
std::string excerpt(std::string_view text);

}  // namespace frit::api
