/// Rows of a table, `weight`, of [Count, Width]. An index outside [0, Count) raises IndexError when
/// the result is evaluated.
#pragma once

#include <optional>
#include <string_view>

#include "frit/tensor.h"

#pragma GCC visibility push(default)
namespace frit {

/// The rows that the integers of `indices` name: [..., Width].
Tensor embedding(const Tensor& indices, const Tensor& weight);

/// The "sum", "mean" or "max" of each bag of rows: [Bags, Width]. A bag is a row of a matrix of
/// indices, or the part of a vector from one of the `offsets` to the next. An empty bag gives
/// zeros. `per_sample_weights` has the shape of the indices, and scales the terms of a sum. Row
/// `padding_idx` is left out of every bag.
Tensor embedding_bag(const Tensor& indices, const Tensor& weight,
                     const std::optional<Tensor>& offsets = {}, std::string_view mode = "mean",
                     const std::optional<Tensor>& per_sample_weights = {},
                     bool include_last_offset = false, std::optional<int64_t> padding_idx = {});

}  // namespace frit
#pragma GCC visibility pop
