#include "frit/ops/loss.h"

#include <limits>

#include "api/nn/layer.h"
#include "api/transforms/gradient.h"
#include "frit/ops/activation.h"
#include "frit/ops/elementwise.h"
#include "frit/ops/indexing.h"
#include "frit/ops/reduction.h"

namespace frit {
namespace {

using MaybeTensor = std::optional<Tensor>;

constexpr int64_t kDefaultIgnoreIndex = -100;
constexpr double kNever = std::numeric_limits<double>::infinity();

Tensor reduced(const Tensor& losses, Reduction reduction) {
  if (reduction == Reduction::None) {
    return losses;
  }
  return reduction == Reduction::Sum ? sum(losses) : mean(losses);
}

/// Checks a tensor of scores for each class, and returns the axis of the classes.
int class_axis(std::string_view op, const Tensor& scores) {
  api::require_floating(op, "input", scores);
  if (scores.ndim() == 0) {
    fail("{}: the input must be [C], [N, C] or [N, C, ...], not []", op);
  }
  return scores.ndim() == 1 ? 0 : 1;
}

/// The losses of a classification, given log-probabilities in float32 or wider.
class Classification {
 public:
  Classification(std::string_view op, const Tensor& log_probabilities, const MaybeTensor& weight,
                 double smoothing)
      : op_(op),
        axis_(class_axis(op, log_probabilities)),
        costs_(-log_probabilities),
        weight_(weight),
        smoothing_(smoothing) {
    if (weight) {
      costs_ *= api::along_axis(op, "weight", *weight, costs_, axis_);
    }
  }

  Tensor of_probabilities(const Tensor& target, Reduction reduction) const {
    api::require_shape(op_, "target, when it holds probabilities,", target, costs_.shape());
    return reduced(smoothed(sum(costs_ * target.to(costs_.dtype()), axis_)), reduction);
  }

  Tensor of_classes(const Tensor& target, int64_t ignore_index, Reduction reduction) const {
    if (!is_integer(target.dtype())) {
      fail("{}: the target must hold integers, not {}", op_, target.dtype());
    }
    Shape samples = costs_.shape();
    samples.erase(samples.begin() + axis_);
    api::require_shape(op_, "target", target, samples);
    const Tensor counts = expand(target, samples) != ignore_index;
    const Tensor classes = where(counts, target, 0);
    const Tensor picked = squeeze(gather(costs_, axis_, unsqueeze(classes, axis_)), axis_);
    const Tensor losses = where(counts, smoothed(picked), 0);
    if (reduction != Reduction::Mean) {
      return reduced(losses, reduction);
    }
    const Tensor shares = weight_ ? where(counts, take(*weight_, classes), 0) : counts;
    return sum(losses) / sum(shares.to(losses.dtype()));
  }

 private:
  Tensor smoothed(const Tensor& losses) const {
    return smoothing_ == 0 ? losses : losses * (1 - smoothing_) + mean(costs_, axis_) * smoothing_;
  }

  std::string_view op_;
  int axis_;
  /// The weighted loss that each class would give as the target.
  Tensor costs_;
  MaybeTensor weight_;
  double smoothing_;
};

/// The dtype of a loss that compares x with a target element by element.
DType elementwise_loss_type(std::string_view op, const Tensor& x, const Tensor& target) {
  api::require_broadcast(op, "target", target, x.shape());
  return api::floating_type(api::result_type(op, {x, target}));
}

Tensor distance_loss(std::string_view op, Tensor (*distance)(const Tensor&), const Tensor& x,
                     const Tensor& target, Reduction reduction) {
  const DType dtype = elementwise_loss_type(op, x, target);
  return reduced(distance(api::widen(x, dtype) - api::widen(target, dtype)), reduction).to(dtype);
}

}  // namespace

Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target, const MaybeTensor& weight,
                int64_t ignore_index, Reduction reduction) {
  const DType dtype = log_probabilities.dtype();
  const Classification losses("nll_loss", api::widen(log_probabilities, dtype), weight, 0);
  return losses.of_classes(target, ignore_index, reduction).to(dtype);
}

Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target, Reduction reduction) {
  return nll_loss(log_probabilities, target, {}, kDefaultIgnoreIndex, reduction);
}

Tensor cross_entropy(const Tensor& logits, const Tensor& target, const MaybeTensor& weight,
                     int64_t ignore_index, Reduction reduction, double label_smoothing) {
  const std::string_view op = "cross_entropy";
  api::require_probability(op, "label smoothing", label_smoothing);
  const Tensor wide = api::widen(logits, logits.dtype());
  const Classification losses(op, log_softmax(wide, class_axis(op, wide)), weight, label_smoothing);
  return (is_floating(target.dtype()) ? losses.of_probabilities(target, reduction)
                                      : losses.of_classes(target, ignore_index, reduction))
      .to(logits.dtype());
}

Tensor cross_entropy(const Tensor& logits, const Tensor& target, Reduction reduction) {
  return cross_entropy(logits, target, {}, kDefaultIgnoreIndex, reduction);
}

Tensor mse_loss(const Tensor& x, const Tensor& target, Reduction reduction) {
  return distance_loss("mse_loss", square, x, target, reduction);
}

Tensor l1_loss(const Tensor& x, const Tensor& target, Reduction reduction) {
  return distance_loss("l1_loss", abs, x, target, reduction);
}

Tensor binary_cross_entropy(const Tensor& x, const Tensor& target, const MaybeTensor& weight,
                            Reduction reduction) {
  const std::string_view op = "binary_cross_entropy";
  static constexpr int kLeastLog = -100;
  static constexpr double kLeastVariance = 1e-12;
  const DType dtype = elementwise_loss_type(op, x, target);
  const auto probabilities = [&](std::string_view role, const Tensor& values) {
    return checked(api::widen(values, dtype), (values >= 0) & (values <= 1),
                   fmt::format("{}: each {} must be from 0 to 1", op, role));
  };
  const Tensor p = probabilities("input", x);
  const Tensor y = probabilities("target", target);
  const Tensor of_no = maximum(log1p(-p), kLeastLog);
  const Tensor of_yes = maximum(log(p), kLeastLog);
  // The gradient of the formula would be 0 * inf at both ends.
  Tensor losses = api::with_gradients(
      (y - 1) * of_no - y * of_yes, {p, y}, [=](const Tensor& g, const Tensor& /*losses*/) {
        return std::vector{g * (p - y) / maximum((1 - p) * p, kLeastVariance),
                           g * (of_no - of_yes)};
      });
  if (weight) {
    api::require_broadcast(op, "weight", *weight, x.shape());
    losses *= api::widen(*weight, dtype);
  }
  return reduced(losses, reduction).to(dtype);
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const MaybeTensor& weight, Reduction reduction,
                                        const MaybeTensor& positive_weight) {
  const std::string_view op = "binary_cross_entropy_with_logits";
  const DType dtype = elementwise_loss_type(op, logits, target);
  const auto factor = [&](std::string_view role, const Tensor& values) {
    api::require_broadcast(op, role, values, logits.shape());
    return api::widen(values, dtype);
  };
  const Tensor x = api::widen(logits, dtype);
  const Tensor y = api::widen(target, dtype);
  // -log(sigmoid(x)) is relu(-x) + tail, and -log(1 - sigmoid(x)) is relu(x) + tail.
  const Tensor tail = log1p(exp(-abs(x)));
  const Tensor positive = positive_weight ? y * factor("positive weight", *positive_weight) : y;
  const auto smooth_relu = [&](const Tensor& t) {
    return api::differentiated_as(relu(t) + tail, [&] { return softplus(t, 1, kNever); });
  };
  const Tensor losses = positive * smooth_relu(-x) + (1 - y) * smooth_relu(x);
  return reduced(weight ? losses * factor("weight", *weight) : losses, reduction).to(dtype);
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        Reduction reduction) {
  return binary_cross_entropy_with_logits(logits, target, {}, reduction);
}

}  // namespace frit
