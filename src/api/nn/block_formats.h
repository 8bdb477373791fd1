/// The formats of `Quantized`. Each is a few lines that say where its bits lie, and no kernel.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "frit/tensor.h"

namespace frit::api {

/// Weights as `scales * codes + offsets`. The int8 codes are [..., groups, weights in a group], and
/// the float32 scales and offsets are [..., groups].
struct Groups {
  Tensor codes;
  Tensor scales;
  std::optional<Tensor> offsets = std::nullopt;
};

struct BlockFormat {
  std::string_view name;
  /// Of one block.
  int64_t weights = 0;
  int64_t bytes = 0;
  /// Takes [..., bytes], and gives a block's codes, scales and offsets, each along the last axis.
  Groups (*unpack)(const Tensor& blocks) = nullptr;
};

std::span<const BlockFormat> block_formats();
/// Null for an unknown name.
const BlockFormat* find_block_format(std::string_view name);

/// Of rows that are whole blocks.
Groups groups_of(const BlockFormat& format, const Tensor& rows);

}  // namespace frit::api
