/// Reductions, scans, normalizations and losses.

#include "frit/ops/reduction.h"
#include <array>
#include <limits>
#include "api/onnx/call.h"
#include "api/ops/primitive.h"
#include "frit/ops/activation.h"
#include "frit/ops/creation.h"
#include "frit/ops/elementwise.h"
#include "frit/ops/indexing.h"
#include "frit/ops/loss.h"
#include "frit/ops/normalization.h"
#include "frit/ops/shape.h"

namespace frit::api::onnx {
namespace {

using Reducer = Tensor (*)(const Tensor& x, const Axes& axes, bool keepdims);

Tensor widened(const Tensor& x) { return x.to(graph::compute_type(x.dtype())); }

template <Reducer reducer>
Results reduced(Call& c) {
  std::vector<int> axes = c.has(1) || c.has("axes") ? c.axes(1, c[0].ndim()) : std::vector<int>();
  if (axes.empty() && !c.flag("noop_with_empty_axes")) {
    axes = graph::first_axes(c[0].ndim());
  }
  return reducer(widened(c[0]), axes, c.flag("keepdims", true)).to(c[0].dtype());
}

/// An empty axis gives the identity.
template <graph::Op combiner>
Tensor extreme(const Tensor& x, const Axes& axes, bool keepdims) {
  if (x.numel() != 0) {
    return combiner == graph::Op::Maximum ? max(x, axes, keepdims) : min(x, axes, keepdims);
  }
  return full(sum(x, axes, keepdims).shape(),
              graph::from_bits(graph::identity_of(combiner, x.dtype()), x.dtype()), x.dtype());
}

Tensor any_mean(const Tensor& x, const Axes& axes, bool keepdims) {
  return mean(is_floating(x.dtype()) ? x : x.to(DType::Float64), axes, keepdims);
}
Tensor sum_of_magnitudes(const Tensor& x, const Axes& axes, bool keepdims) {
  return sum(abs(x), axes, keepdims);
}
Tensor sum_of_squares(const Tensor& x, const Axes& axes, bool keepdims) {
  return sum(x * x, axes, keepdims);
}
Tensor length(const Tensor& x, const Axes& axes, bool keepdims) {
  return sqrt(sum(x * x, axes, keepdims));
}
Tensor log_of_sum(const Tensor& x, const Axes& axes, bool keepdims) {
  return log(sum(x, axes, keepdims));
}

template <Reducer finder>
Results position(Call& c) {
  const int axis = c.axis(0);
  const bool keepdims = c.flag("keepdims", true);
  return c.flag("select_last_index")
             ? c[0].size(axis) - 1 - finder(flip(c[0], axis), axis, keepdims)
             : finder(c[0], axis, keepdims);
}

template <Tensor (*scan)(const Tensor&, int), int identity>
Results scanned(Call& c) {
  const int axis = axis_among(c.guards.pin(c.size(1)), c[0].ndim());
  const auto turned = [&](const Tensor& x) { return c.flag("reverse") ? flip(x, axis) : x; };
  std::vector<Edges> shift(c[0].ndim());
  shift[axis] = c.flag("exclusive") && c[0].numel() != 0 ? Edges{1, -1} : Edges{};
  return turned(scan(pad(turned(c[0]), shift, identity), axis)).to(c[0].dtype());
}

/// Before opset 13 these take all the axes from the named one on.
template <Tensor (*function)(const Tensor&, int)>
Results along_rows(Call& c) {
  if (c.node.opset >= 13) {
    return function(c[0], c.axis(-1));
  }
  return reshape(function(flatten(c[0], c.axis(1)), -1), c[0].shape());
}

/// The largest term of the sum is 1, which is left out so that a log-probability near 0 keeps its
/// digits.
Tensor log_probabilities(const Tensor& x, int axis) {
  const Tensor shifted = widened(x) - extreme<graph::Op::Maximum>(widened(x), axis, true);
  const Tensor is_largest = eq(shifted, 0);
  const Tensor ties = sum(is_largest.to(shifted.dtype()), axis, true) - 1;
  return (shifted - log1p(sum(where(is_largest, 0, exp(shifted)), axis, true) + ties))
      .to(x.dtype());
}

Tensor hardmax(const Tensor& x, int axis) {
  axis = axis_among(axis, x.ndim());
  return eq(argmax(x, axis, true), positions(x.size(axis), x.ndim() - 1 - axis)).to(x.dtype());
}

std::vector<int> axes_from(int first, const Tensor& x) {
  const std::vector<int> all = graph::first_axes(x.ndim());
  return {all.begin() + std::min(first, x.ndim()), all.end()};
}

template <bool is_centred>
Results normalize_rows(Call& c) {
  const std::vector<int> axes = axes_from(c.axis(-1), c[0]);
  const Tensor x = widened(c[0]);
  const Tensor centre = mean(x, axes, true);
  const Tensor centred = is_centred ? x - centre : x;
  const Tensor inverse = rsqrt(mean(centred * centred, axes, true) + c.number("epsilon", 1e-5));
  const Tensor y = (centred * inverse).to(c[0].dtype()) * c[1];
  const DType stash = c.dtype("stash_type", DType::Float32);
  return is_centred ? Results{c.has(2) ? y + c[2] : y, centre.to(stash), inverse.to(stash)}
                    : Results{y};
}

Results normalize_batch(Call& c) {
  const double epsilon = c.number("epsilon", 1e-5);
  if (!c.flag("spatial", true)) {
    fail("statistics for each position are not supported");
  }
  if (!c.flag("training_mode")) {
    return batch_norm(c[0], c[3], c[4], c[1], c[2], epsilon);
  }
  std::vector<int> axes = axes_from(2, c[0]);
  axes.push_back(0);
  const auto running = [&](const Tensor& old, const Tensor& now) {
    return lerp(now, old, c.number("momentum", 0.9)).to(old.dtype());
  };
  return {batch_norm(c[0], {}, {}, c[1], c[2], epsilon), running(c[3], mean(c[0], axes)),
          running(c[4], var(c[0], axes, false, 0))};
}

/// Before opset 21 a gain is for a whole group.
Results normalize_groups(Call& c) {
  const int64_t groups =
      c.node.type == "GroupNormalization" ? c.integer("num_groups") : c.guards.pin(c[0].size(1));
  const auto for_channels = [&](const Tensor& x) {
    return repeat_interleave(x, c[0].size(1) / x.numel());
  };
  return group_norm(c[0], groups, for_channels(c[1]), for_channels(c[2]),
                    c.number("epsilon", 1e-5));
}

Results normalize_locally(Call& c) {
  const int64_t size = c.integer("size");
  std::vector<Edges> edges(c[0].ndim());
  edges[axis_among(1, c[0].ndim())] = {(Dim(size) - 1) / 2, size / 2};
  const Tensor energy = mean(unfold(pad(square(widened(c[0])), edges), 1, size), -1);
  const Tensor base = energy * c.number("alpha", 1e-4) + c.number("bias", 1);
  return (c[0] / pow(base, c.number("beta", 0.75))).to(c[0].dtype());
}

Results standardize(Call& c) {
  const std::vector<int> axes = c.has("axes") ? c.axes(1, c[0].ndim()) : std::vector{0, 2, 3};
  return (c[0] - mean(c[0], axes, true)) /
         (stddev(c[0], axes, true, 0) + c.number("epsilon", 1e-9));
}

Results normalize_lengths(Call& c) {
  const Tensor norm = vector_norm(c[0], static_cast<double>(c.integer("p", 2)), c.axis(-1), true);
  return where(eq(norm, 0), 0, c[0] / norm);
}

Tensor likelihood_loss(Call& c, const Tensor& logarithms) {
  constexpr std::array kReductions{Reduction::Mean, Reduction::None, Reduction::Sum};
  return nll_loss(logarithms, c[1].to(DType::Int64), c.optional(2),
                  c.integer("ignore_index", INT64_MIN),
                  kReductions[c.choice("reduction", {"mean", "none", "sum"})]);
}

constexpr const char* kReduce = "axes keepdims noop_with_empty_axes";

constexpr auto kOps = std::to_array<Op>({
    {"ReduceSum", reduced<sum>, kReduce},
    {"ReduceProd", reduced<prod>, kReduce},
    {"ReduceMean", reduced<any_mean>, kReduce},
    {"ReduceMax", reduced<extreme<graph::Op::Maximum>>, kReduce},
    {"ReduceMin", reduced<extreme<graph::Op::Minimum>>, kReduce},
    {"ReduceL1", reduced<sum_of_magnitudes>, kReduce},
    {"ReduceL2", reduced<length>, kReduce},
    {"ReduceSumSquare", reduced<sum_of_squares>, kReduce},
    {"ReduceLogSum", reduced<log_of_sum>, kReduce},
    {"ReduceLogSumExp", reduced<logsumexp>, kReduce},
    {"ArgMax", position<argmax>, "axis keepdims select_last_index"},
    {"ArgMin", position<argmin>, "axis keepdims select_last_index"},
    {"GlobalAveragePool", [](Call& c) -> Results { return mean(c[0], axes_from(2, c[0]), true); }},
    {"GlobalMaxPool", [](Call& c) -> Results { return max(c[0], axes_from(2, c[0]), true); }},
    {"GlobalLpPool",
     [](Call& c) -> Results {
       return vector_norm(c[0], static_cast<double>(c.integer("p", 2)), axes_from(2, c[0]), true);
     },
     "p"},
    {"CumSum", scanned<cumsum, 0>, "exclusive reverse"},
    {"CumProd", scanned<cumprod, 1>, "exclusive reverse"},
    {"LogCumSumExp", [](Call& c) -> Results { return logcumsumexp(c[0], c.axis(0)); }, "axis"},
    {"Softmax", along_rows<softmax>, "axis"},
    {"LogSoftmax", along_rows<log_probabilities>, "axis"},
    {"Hardmax", along_rows<hardmax>, "axis"},
    {"LayerNormalization", normalize_rows<true>, "axis epsilon stash_type"},
    {"RMSNormalization", normalize_rows<false>, "axis epsilon stash_type"},
    {"BatchNormalization", normalize_batch, "epsilon momentum spatial training_mode"},
    {"InstanceNormalization", normalize_groups, "epsilon"},
    {"GroupNormalization", normalize_groups, "epsilon num_groups stash_type"},
    {"LRN", normalize_locally, "alpha beta bias size"},
    {"MeanVarianceNormalization", standardize, "axes epsilon"},
    {"LpNormalization", normalize_lengths, "axis p"},
    {"NegativeLogLikelihoodLoss", [](Call& c) -> Results { return likelihood_loss(c, c[0]); },
     "ignore_index reduction"},
    {"SoftmaxCrossEntropyLoss",
     [](Call& c) -> Results {
       const Tensor logarithms = log_probabilities(c[0], 1);
       return {likelihood_loss(c, logarithms), logarithms};
     },
     "ignore_index reduction"},
});

}  // namespace

std::span<const Op> reduction_ops() { return kOps; }

}  // namespace frit::api::onnx
