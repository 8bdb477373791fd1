#pragma once

#include <concepts>
#include <optional>
#include <string_view>

#include "frit/tensor.h"

#pragma GCC visibility push(default)
namespace frit {

/// The rows of a table of [Count, Width] that the integers of `indices` name: [..., Width]. An
/// index outside [0, Count) raises IndexError when the result is evaluated.
Tensor embedding(const Tensor& indices, const Tensor& weight);

/// The "sum", "mean" or "max" of each bag of rows: [Bags, Width]. A bag is a row of a matrix of
/// indices, or the part of a vector from one of the `offsets` to the next. An empty bag gives
/// zeros. `per_sample_weights` has the shape of the indices, and scales the terms of a sum. Row
/// `padding_idx` is left out of every bag.
Tensor embedding_bag(const Tensor& indices, const Tensor& weight,
                     const std::optional<Tensor>& offsets = {}, std::string_view mode = "mean",
                     const std::optional<Tensor>& per_sample_weights = {},
                     bool include_last_offset = false, std::optional<int64_t> padding_idx = {});

/// softmax(query * transposed key * scale + mask) * value, where `scale` defaults to 1 / sqrt(E).
///
///   query [..., H, L, E],  key [..., G, S, E],  value [..., G, S, V]  ->  [..., H, L, V]
///
/// The leading axes are optional and broadcast. When G divides H, each run of H / G query heads
/// shares one key and value head. `mask` broadcasts to [..., H, L, S]: a bool mask is true where a
/// query may attend, and a floating one is added. With `is_causal`, query i attends to keys 0 to i,
/// so queries that follow cached keys need a mask instead. A query with no key left gives zeros.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const std::optional<Tensor>& mask = {},
                                    double dropout_probability = 0, bool is_causal = false,
                                    std::optional<double> scale = {});
/// Keeps `is_causal` from passing as `dropout_probability`.
Tensor scaled_dot_product_attention(const Tensor&, const Tensor&, const Tensor&,
                                    const std::optional<Tensor>&, std::same_as<bool> auto,
                                    auto...) = delete;

/// For queries that follow cached keys. Only the first `length` positions of the keys and values
/// are read, whatever their capacity S. The L queries are the last of those, and each attends to
/// the positions up to its own. As a `Dim` argument of `compile`, all lengths share one program.
Tensor cached_attention(const Tensor& query, const Tensor& keys, const Tensor& values,
                        const Dim& length, std::optional<double> scale = {});

}  // namespace frit
#pragma GCC visibility pop
