#include "frit/ops/reduction.h"

#include <algorithm>
#include <cmath>

#include "api/ops/primitive.h"
#include "api/tensor/promotion.h"
#include "api/transforms/gradient.h"
#include "frit/ops/creation.h"
#include "frit/ops/elementwise.h"
#include "frit/ops/shape.h"

namespace frit {
namespace {

using graph::Op;

/// The axes that one call reduces, checked against its input's shape.
class Reducer {
 public:
  Reducer(std::string_view op, const Tensor& x, const Axes& axes, bool keepdims)
      : op_(op), shape_(x.shape()), keepdims_(keepdims), axes_(api::axes_of(op, axes, shape_)) {
    std::ranges::sort(axes_);
  }

  /// How many elements go into each result.
  Dim count() const {
    Dim count = 1;
    for (const int axis : axes_) {
      count *= shape_[axis];
    }
    return count;
  }

  Tensor combine(Op combiner, const Tensor& x) const {
    return api::wrap(graph::reduce(combiner, api::node_of(x), axes_));
  }

  Tensor extreme(Op combiner, const Tensor& x) const { return combine(combiner, with_elements(x)); }

  Tensor position_of(Op combiner, const Tensor& given) const {
    const Tensor x = with_elements(given);
    if (axes_.size() == 1) {
      return api::wrap(graph::arg_reduce(combiner, api::node_of(x), axes_[0]));
    }
    std::vector<int> order;
    Shape merged;
    for (int axis = 0; axis < shape_.rank(); ++axis) {
      if (!std::ranges::binary_search(axes_, axis)) {
        order.push_back(axis);
        merged.push_back(shape_[axis]);
      }
    }
    order.insert(order.end(), axes_.begin(), axes_.end());
    merged.push_back(count());
    const Tensor rows = reshape(permute(x, order), merged);
    return api::wrap(graph::arg_reduce(combiner, api::node_of(rows), -1));
  }

  /// A result with the reduced axes put back, so that it broadcasts against the input.
  Tensor aligned(const Tensor& result) const {
    Shape shape = shape_;
    for (const int axis : axes_) {
      shape[axis] = 1;
    }
    return reshape(result, shape);
  }

  /// A result in the shape that the caller asked for.
  Tensor finish(const Tensor& result) const { return keepdims_ ? aligned(result) : result; }

 private:
  Tensor with_elements(Tensor x) const {
    for (const int axis : axes_) {
      x = api::provided_at_most(x, 1, shape_[axis],
                                "{}: axis {} of {} is empty, so it has no extreme", op_, axis,
                                shape_);
    }
    return x;
  }

  std::string_view op_;
  const Shape& shape_;
  bool keepdims_;
  std::vector<int> axes_;
};

Tensor summable(const Tensor& x) { return is_floating(x.dtype()) ? x : x.to(DType::Int64); }

Tensor combined(std::string_view op, Op combiner, const Tensor& x, const Axes& axes,
                bool keepdims) {
  const Reducer reducer(op, x, axes, keepdims);
  return reducer.finish(reducer.combine(combiner, x));
}

Tensor average(const Reducer& reducer, const Tensor& x) {
  return reducer.combine(Op::Add, x) / reducer.count();
}

/// Two passes, since the mean of the squares less the square of the mean cancels.
Tensor variance(const Reducer& reducer, const Tensor& x, double correction) {
  const Tensor freedom =
      maximum(api::widen(reducer.count(), DType::Float64) - correction, 0).to(x.dtype());
  return reducer.combine(Op::Add, square(x - reducer.aligned(average(reducer, x)))) / freedom;
}

Tensor log_sum_exp(const Reducer& reducer, const Tensor& x) {
  const Tensor peak = reducer.combine(Op::Maximum, detach(x));
  // Taking an infinite peak from itself would give NaN.
  const Tensor shift = masked_fill(peak, isinf(peak), 0);
  return log(reducer.combine(Op::Add, exp(x - reducer.aligned(shift)))) + shift;
}

/// x to a power, whose gradient at zero is zero and not infinite.
Tensor power_with_kink(const Tensor& x, double p) {
  return api::differentiated_as(pow(x, p), [&] { return pow(where(x == 0, 1, x), p); });
}

Tensor p_norm(const Reducer& reducer, const Tensor& x, double p) {
  if (std::isinf(p)) {
    return reducer.extreme(p > 0 ? Op::Maximum : Op::Minimum, abs(x));
  }
  if (p == 0) {
    return reducer.combine(Op::Add, (x != 0).to(x.dtype()));
  }
  const Tensor powers = p == 2 ? square(x) : power_with_kink(abs(x), p);
  return power_with_kink(reducer.combine(Op::Add, powers), 1 / p);
}

/// A reduction that works in float32 or wider, and rounds its result once.
template <typename Formula, typename... Parameters>
Tensor statistic(const Reducer& reducer, const Tensor& x, const Formula& formula,
                 Parameters... parameters) {
  return reducer.finish(
      api::floating(x, [&](const Tensor& wide) { return formula(reducer, wide, parameters...); }));
}

Tensor running(std::string_view op, Op combiner, const Tensor& x, int axis) {
  if (api::is_implied_axis(axis, x.shape())) {
    return x;
  }
  return api::wrap(
      graph::scan(combiner, api::node_of(x), graph::normalize_axis(op, axis, x.shape())));
}

WithIndices with_leaders(const Tensor& x, const Tensor& extremes, int axis) {
  if (x.ndim() == 0) {
    return {x, zeros_like(x, DType::Int64)};
  }
  const Tensor positions = api::positions(x.size(axis), axis < 0 ? -1 - axis : x.ndim() - 1 - axis);
  return {extremes, cummax(where((x == extremes) | isnan(x), positions, 0), axis)};
}

}  // namespace

Tensor sum(const Tensor& x, const Axes& axes, bool keepdims) {
  return combined("sum", Op::Add, summable(x), axes, keepdims);
}

Tensor prod(const Tensor& x, const Axes& axes, bool keepdims) {
  return combined("prod", Op::Mul, summable(x), axes, keepdims);
}

Tensor max(const Tensor& x, const Axes& axes, bool keepdims) {
  const Reducer reducer("max", x, axes, keepdims);
  return reducer.finish(reducer.extreme(Op::Maximum, x));
}

Tensor min(const Tensor& x, const Axes& axes, bool keepdims) {
  const Reducer reducer("min", x, axes, keepdims);
  return reducer.finish(reducer.extreme(Op::Minimum, x));
}

Tensor argmax(const Tensor& x, const Axes& axes, bool keepdims) {
  const Reducer reducer("argmax", x, axes, keepdims);
  return reducer.finish(reducer.position_of(Op::Maximum, x));
}

Tensor argmin(const Tensor& x, const Axes& axes, bool keepdims) {
  const Reducer reducer("argmin", x, axes, keepdims);
  return reducer.finish(reducer.position_of(Op::Minimum, x));
}

Tensor any(const Tensor& x, const Axes& axes, bool keepdims) {
  return combined("any", Op::Maximum, x.to(DType::Bool), axes, keepdims);
}

Tensor all(const Tensor& x, const Axes& axes, bool keepdims) {
  return combined("all", Op::Minimum, x.to(DType::Bool), axes, keepdims);
}

Tensor count_nonzero(const Tensor& x, const Axes& axes, bool keepdims) {
  return combined("count_nonzero", Op::Add, summable(x.to(DType::Bool)), axes, keepdims);
}

Tensor mean(const Tensor& x, const Axes& axes, bool keepdims) {
  return statistic({"mean", x, axes, keepdims}, x, average);
}

Tensor var(const Tensor& x, const Axes& axes, bool keepdims, double correction) {
  return statistic({"var", x, axes, keepdims}, x, variance, correction);
}

Tensor stddev(const Tensor& x, const Axes& axes, bool keepdims, double correction) {
  return statistic({"stddev", x, axes, keepdims}, x,
                   [&](const Reducer& reducer, const Tensor& wide) {
                     return power_with_kink(variance(reducer, wide, correction), 0.5);
                   });
}

Tensor logsumexp(const Tensor& x, const Axes& axes, bool keepdims) {
  return statistic({"logsumexp", x, axes, keepdims}, x, log_sum_exp);
}

Tensor norm(const Tensor& x, const Axes& axes, bool keepdims) {
  return statistic({"norm", x, axes, keepdims}, x, p_norm, 2.0);
}

Tensor vector_norm(const Tensor& x, double p, const Axes& axes, bool keepdims) {
  return statistic({"vector_norm", x, axes, keepdims}, x, p_norm, p);
}

Tensor cumsum(const Tensor& x, int axis) { return running("cumsum", Op::Add, summable(x), axis); }
Tensor cumprod(const Tensor& x, int axis) { return running("cumprod", Op::Mul, summable(x), axis); }
Tensor cummax(const Tensor& x, int axis) { return running("cummax", Op::Maximum, x, axis); }
Tensor cummin(const Tensor& x, int axis) { return running("cummin", Op::Minimum, x, axis); }

WithIndices cummax_with_indices(const Tensor& x, int axis) {
  return with_leaders(x, cummax(x, axis), axis);
}

WithIndices cummin_with_indices(const Tensor& x, int axis) {
  return with_leaders(x, cummin(x, axis), axis);
}

// Each round doubles the span that an element covers. One shift for the whole axis would underflow.
Tensor logcumsumexp(const Tensor& x, int axis) {
  const Tensor rows = api::is_implied_axis(axis, x.shape()) ? flatten(x) : x;
  axis = graph::normalize_axis("logcumsumexp", axis, rows.shape());
  const Dim length = rows.size(axis);
  if (!length.is_constant()) {
    fail("logcumsumexp: the length {} of axis {} cannot be symbolic: pad it to a number", length,
         axis);
  }
  return api::floating(rows, [&](Tensor totals) {
    std::vector<Edges> edges(rows.ndim());
    for (int64_t span = 1; span < length; span *= 2) {
      edges[axis] = {span, -span};
      totals = logaddexp(totals, pad(totals, edges, graph::lowest_value(totals.dtype())));
    }
    return reshape(totals, x.shape());
  });
}

}  // namespace frit
