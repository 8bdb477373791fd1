/// Reading and writing by indices, and the ops that find some.

#include "frit/ops/indexing.h"
#include <algorithm>
#include <array>
#include <numeric>
#include "api/onnx/call.h"
#include "api/ops/primitive.h"
#include "frit/ops/counted.h"
#include "frit/ops/creation.h"
#include "frit/ops/elementwise.h"
#include "frit/ops/reduction.h"
#include "frit/ops/shape.h"
#include "frit/ops/sort.h"

namespace frit::api::onnx {
namespace {

using Indices = std::vector<graph::NodeRef>;

Results gather_axis(Call& c) {
  const int axis = c.axis(0);
  const std::optional<Shape>& known = c.inputs.size() > 1 ? c.inputs[1].known : std::nullopt;
  return known && c[1].ndim() == 0 ? select(c[0], axis, known->front()) : take(c[0], c[1], axis);
}

/// One for each axis of the data, for GatherElements and ScatterElements.
Indices along_axis(Call& c) {
  const int named = c.axis(0);
  Indices indices;
  for (int axis = 0; axis < c[1].ndim(); ++axis) {
    indices.push_back(
        node_of(axis == named ? c[1] : positions(c[1].size(axis), c[1].ndim() - 1 - axis)));
  }
  return indices;
}

/// The same for GatherND and ScatterND, whose last axis of indices names the leading axes.
Indices from_tuples(Call& c) {
  const int batch = axis_among(c.integer("batch_dims", 0), c[1].ndim());
  const int64_t named = c.guards.pin(c[1].size(-1));
  if (named > c[0].ndim() - batch) {
    fail("indices of shape {} name more axes than {} has", c[1].shape(), c[0].shape());
  }
  const auto trailing = static_cast<int>(c[0].ndim() - batch - named);
  Shape shape(c[1].shape().begin(), c[1].shape().end() - 1);
  shape.insert(shape.end(), trailing, 1);
  Indices indices;
  for (int axis = 0; axis < c[0].ndim(); ++axis) {
    indices.push_back(node_of(axis < batch ? positions(c[1].size(axis), shape.rank() - 1 - axis)
                              : axis < batch + named
                                  ? reshape(select(c[1], -1, axis - batch), shape)
                                  : positions(c[0].size(axis), c[0].ndim() - 1 - axis)));
  }
  if (named == 0) {
    fail("indices of shape {} name no axis", c[1].shape());
  }
  return indices;
}

template <Indices (*indices)(Call&)>
Results gathered(Call& c) {
  return wrap(graph::gather(node_of(c[0]), indices(c), true));
}

template <Indices (*indices)(Call&)>
Results scattered(Call& c) {
  using graph::Op;
  constexpr std::array<std::optional<Op>, 5> kCombiners{std::nullopt, Op::Add, Op::Mul, Op::Maximum,
                                                        Op::Minimum};
  const int reduction = c.choice("reduction", {"none", "add", "mul", "max", "min"});
  return wrap(
      graph::scatter(kCombiners[reduction], node_of(c[0]), node_of(c[2]), indices(c), true));
}

Results tensor_scatter(Call& c) {
  const int along = c.axis(-2);
  const int rank = c[0].ndim();
  Indices indices;
  for (int axis = 0; axis < rank; ++axis) {
    Tensor index = positions(c[1].size(axis), rank - 1 - axis);
    index = axis == along && c.has(2)
                ? index + reshape(c[2], positions(c[0].size(0), rank - 1).shape())
                : index;
    indices.push_back(node_of(axis == along && c.choice("mode", {"linear", "circular"}) == 1
                                  ? index % c[0].size(axis)
                                  : index));
  }
  return wrap(graph::scatter({}, node_of(c[0]), node_of(c[1]), indices, false));
}

Results reverse_sequence(Call& c) {
  const int rank = c[0].ndim();
  const int time = axis_among(c.integer("time_axis", 0), rank);
  const int batch = axis_among(c.integer("batch_axis", 1), rank);
  const Tensor step = positions(c[0].size(time), rank - 1 - time);
  const Tensor length = reshape(c[1], positions(c[0].size(batch), rank - 1 - batch).shape());
  return take_along_axis(c[0], expand(where(step < length, length - 1 - step, step), c[0].shape()),
                         time);
}

Tensor positions_of_nonzero(Call& c, const Tensor& x) {
  return nonzero_static(x, c.sizes(count_nonzero(x))[0]);
}

Results compress(Call& c) {
  const Tensor kept = flatten(positions_of_nonzero(c, c[1]));
  return c.has("axis") ? take(c[0], kept, c.axis({})) : take(c[0], kept);
}

Results top_k(Call& c) {
  const auto [values, indices] = topk(c[0], c.size(1, "k"), c.axis(-1), c.flag("largest", true));
  return {values, indices};
}

Results unique_elements(Call& c) {
  const Tensor x = flatten(c[0]);
  const Tensor sorted = sort(x);
  const Dim count =
      x.numel() == 0
          ? Dim(0)
          : c.sizes(count_nonzero(slice(sorted, 0, 1) != slice(sorted, 0, 0, -1)) + 1)[0];
  const auto [values, inverse, counts] = unique(x, count);
  const Tensor first =
      scatter_reduce(full({count}, x.numel()), 0, inverse, arange(x.numel()), ScatterReduce::Min);
  if (c.flag("sorted", true)) {
    return {values, first, inverse, counts};
  }
  const Tensor order = argsort(first);
  return {values[order], first[order], argsort(order)[inverse], counts[order]};
}

/// Each box kept depends on those kept before it, so this runs on the host.
Values suppress(const Values& x, bool has_centres) {
  const Shape& shape = x[1].tensor.shape();
  if (shape.rank() != 3 || x[0].tensor.shape() != Shape{shape[0], shape[2], 4}) {
    fail("NonMaxSuppression: boxes of shape {} do not suit scores of shape {}", x[0].tensor.shape(),
         shape);
  }
  const auto boxes = x[0].tensor.to_vector<float>();
  const auto scores = x[1].tensor.to_vector<float>();
  const int64_t most = x[2].tensor.defined() ? x[2].tensor.item<int64_t>() : 0;
  const float most_overlap = x[3].tensor.defined() ? x[3].tensor.item<float>() : 0;
  const float least_score = x[4].tensor.defined() ? x[4].tensor.item<float>() : -INFINITY;
  const auto ends = [&](int64_t box, int axis) -> std::pair<float, float> {
    const float a = boxes[4 * box + axis];
    const float b = boxes[4 * box + axis + 2];
    return has_centres ? std::pair(a - b / 2, a + b / 2)
                       : std::pair(std::min(a, b), std::max(a, b));
  };
  const auto shared_area = [&](int64_t a, int64_t b) {
    const auto side = [&](int axis) {
      return std::max(std::min(ends(a, axis).second, ends(b, axis).second) -
                          std::max(ends(a, axis).first, ends(b, axis).first),
                      0.0F);
    };
    return side(0) * side(1);
  };
  const int64_t count = shape[2];
  std::vector<int64_t> chosen;
  for (int64_t row = 0; row < shape[0] * shape[1] && count > 0; ++row) {
    const int64_t image = row / shape[1];
    std::vector<int64_t> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::erase_if(order, [&](int64_t box) { return !(scores[row * count + box] > least_score); });
    std::ranges::stable_sort(order, std::greater(),
                             [&](int64_t box) { return scores[row * count + box]; });
    std::vector<int64_t> kept;
    for (auto next = order.begin(); next != order.end() && std::ssize(kept) < most; ++next) {
      const int64_t box = image * count + *next;
      const auto overlaps = [&](int64_t other) {
        const float both = shared_area(box, other);
        return both / (shared_area(box, box) + shared_area(other, other) - both) > most_overlap;
      };
      if (std::ranges::none_of(kept, overlaps)) {
        kept.push_back(box);
        chosen.insert(chosen.end(), {image, row % shape[1], *next});
      }
    }
  }
  return {tensor(chosen, {chosen.size() / 3, 3})};
}

Results non_max_suppression(Call& c) {
  Values operands{c[0], c[1]};
  while (operands.size() < 5) {
    operands.emplace_back(c.optional(operands.size()).value_or(Tensor()));
  }
  return c.ask({operands, [has_centres = c.flag("center_point_box")](const Values& x) {
                  return suppress(x, has_centres);
                }});
}

constexpr auto kOps = std::to_array<Op>({
    {"Gather", gather_axis, "axis"},
    {"GatherElements", gathered<along_axis>, "axis"},
    {"GatherND", gathered<from_tuples>, "batch_dims"},
    {"Scatter", scattered<along_axis>, "axis"},
    {"ScatterElements", scattered<along_axis>, "axis reduction"},
    {"ScatterND", scattered<from_tuples>, "reduction"},
    {"TensorScatter", tensor_scatter, "axis mode"},
    {"ReverseSequence", reverse_sequence, "batch_axis time_axis"},
    {"NonZero", [](Call& c) -> Results { return transpose(positions_of_nonzero(c, c[0])); }},
    {"Compress", compress, "axis"},
    {"TopK", top_k, "axis k largest sorted"},
    {"Unique", unique_elements, "sorted"},
    {"NonMaxSuppression", non_max_suppression, "center_point_box"},
});

}  // namespace

std::span<const Op> indexing_ops() { return kOps; }

}  // namespace frit::api::onnx
