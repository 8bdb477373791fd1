#pragma once

#include <concepts>
#include <optional>

#include "frit/tensor.h"

#pragma GCC visibility push(default)
namespace frit {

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

}  // namespace frit
#pragma GCC visibility pop
