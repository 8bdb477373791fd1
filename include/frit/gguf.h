/// llama.cpp's files of models.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "frit/io.h"
#include "frit/quantized.h"

#pragma GCC visibility push(default)
namespace frit {

struct Gguf {
  /// Every integer is an int64, to which a larger uint64 wraps, and every float a double.
  struct Value : std::variant<bool, int64_t, double, std::string, std::vector<Value>> {
    using variant::variant;
  };

  std::map<std::string, Value> metadata;
  /// With their axes in PyTorch's order, which is the reverse of the file's.
  std::map<std::string, Quantized> tensors;
};

/// Reads versions 2 and 3, with tensors of F32, F16, BF16 and the formats of `Quantized`. Another
/// type throws, and so does a part of a split model.
Gguf load_gguf(const std::string& path, const LoadOptions& options = {});

}  // namespace frit
#pragma GCC visibility pop
