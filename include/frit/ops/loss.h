/// Loss functions, as PyTorch defines them.
#pragma once

#include <cstdint>
#include <optional>

#include "frit/tensor.h"

#pragma GCC visibility push(default)
namespace frit {

/// What becomes of the losses of the single elements.
enum class Reduction : uint8_t { None, Mean, Sum };

/// Minus the log-probability of each target class. `log_probabilities` is [C], [N, C] or
/// [N, C, ...], and `target` holds integers in that shape without C. `weight`, [C], weighs each
/// class, in the mean too. A target equal to `ignore_index` does not count, and any other outside
/// [0, C) raises IndexError when the result is evaluated.
Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target,
                const std::optional<Tensor>& weight = {}, int64_t ignore_index = -100,
                Reduction reduction = Reduction::Mean);
Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target, Reduction reduction);

/// `nll_loss` of the log-softmax over C. A floating `target` holds class probabilities, in the
/// shape of `logits`. `label_smoothing` spreads that share of each target over all classes.
Tensor cross_entropy(const Tensor& logits, const Tensor& target,
                     const std::optional<Tensor>& weight = {}, int64_t ignore_index = -100,
                     Reduction reduction = Reduction::Mean, double label_smoothing = 0);
Tensor cross_entropy(const Tensor& logits, const Tensor& target, Reduction reduction);

/// The squared and the absolute difference. `target` must broadcast to the shape of x.
Tensor mse_loss(const Tensor& x, const Tensor& target, Reduction reduction = Reduction::Mean);
Tensor l1_loss(const Tensor& x, const Tensor& target, Reduction reduction = Reduction::Mean);

/// The cross entropy of probabilities, whose logarithms count as at least -100. An element of x or
/// of `target` outside [0, 1] raises an Error when the result is evaluated.
Tensor binary_cross_entropy(const Tensor& x, const Tensor& target,
                            const std::optional<Tensor>& weight = {},
                            Reduction reduction = Reduction::Mean);

/// The cross entropy of sigmoid(logits), computed without overflow. `weight` scales each loss and
/// `positive_weight` only its positive term. All broadcast to the shape of `logits`.
Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const std::optional<Tensor>& weight = {},
                                        Reduction reduction = Reduction::Mean,
                                        const std::optional<Tensor>& positive_weight = {});
Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        Reduction reduction);

}  // namespace frit
#pragma GCC visibility pop
