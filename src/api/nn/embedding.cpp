#include "frit/ops/attention.h"

#include <array>

#include "api/nn/layer.h"
#include "api/transforms/gradient.h"
#include "frit/ops/backward.h"
#include "frit/ops/creation.h"
#include "frit/ops/elementwise.h"
#include "frit/ops/indexing.h"
#include "frit/ops/reduction.h"

namespace frit {
namespace {

using MaybeTensor = std::optional<Tensor>;

constexpr std::string_view kBag = "embedding_bag";

enum class Mode : uint8_t { Sum, Mean, Max };
constexpr std::array<std::string_view, 3> kModes{"sum", "mean", "max"};

Mode mode_of(std::string_view name) {
  return static_cast<Mode>(api::choice_of(kBag, "mode", name, kModes));
}

void require_table(std::string_view op, const Tensor& indices, const Tensor& weight) {
  if (!is_integer(indices.dtype()) || weight.ndim() != 2) {
    fail("{}: takes integer indices and then a weight of [Count, Width], not {} {} and {} {}", op,
         indices.dtype(), indices.shape(), weight.dtype(), weight.shape());
  }
}

/// The last bag that starts at or before each of `count` positions.
Tensor owners_of(const Tensor& offsets, const Dim& count) {
  const Tensor starts =
      scatter_add(zeros({count + 1}, DType::Int64), 0, clamp(offsets, 0, count), 1);
  return maximum(cumsum(narrow(starts, 0, 0, count), 0) - 1, 0);
}

Tensor checked_offsets(const Tensor& offsets, const Dim& count) {
  const Tensor before = narrow(pad(offsets, {1, 0}), 0, 0, offsets.numel());
  const Tensor most = where(arange(offsets.numel()) == 0, 0, count);
  return checked(offsets, (offsets >= before) & (offsets <= most),
                 "embedding_bag: the offsets must rise from 0 to at most the number of indices");
}

/// Moves rows between the indices and their bags. Padding, and what follows a closing offset, go to
/// a spare last bag.
class Bags {
 public:
  Bags(const Tensor& indices, const Tensor& owners, const Dim& count, const Dim& padding)
      : targets_(where(indices == padding, count, owners)), count_(count) {}

  /// A bag with no rows gets zeros.
  Tensor reduce(const Tensor& rows, ScatterReduce how) const {
    const Tensor empty = zeros({count_ + 1, rows.size(1)}, rows.dtype());
    return narrow(index_reduce(empty, 0, targets_, rows, how, how == ScatterReduce::Sum), 0, 0,
                  count_);
  }

  Tensor spread(const Tensor& rows) const {
    return index_select(pad(rows, {0, 0, 0, 1}), 0, targets_);
  }

 private:
  Tensor targets_;
  Dim count_;
};

Tensor weighed(const Tensor& rows, const MaybeTensor& weights) {
  return weights ? rows * unsqueeze(*weights, 1) : rows;
}

Tensor shared_among(const Tensor& rows, const Tensor& sizes) {
  return rows / maximum(unsqueeze(sizes, 1), 1);
}

/// For each bag and column, the first of the indices whose row has the peak.
Tensor rows_of_peaks(const Bags& bags, const Tensor& indices, const Tensor& rows,
                     const Tensor& peaks) {
  const Dim count = indices.numel();
  const Tensor candidates = where(rows == bags.spread(peaks), unsqueeze(arange(count), 1), count);
  return take(pad(indices, {0, 1}), bags.reduce(candidates, ScatterReduce::Min), 0);
}

}  // namespace

Tensor embedding(const Tensor& indices, const Tensor& weight) {
  require_table("embedding", indices, weight);
  const graph::NodeRef rows = api::node_of(unsqueeze(indices, -1));
  return api::wrap(graph::gather(api::node_of(weight), {rows, graph::iota(weight.size(1))}, false));
}

std::tuple<Tensor, Tensor, Tensor, Tensor> native_embedding_bag(
    const Tensor& indices, const Tensor& weight, const Tensor& offsets, const Dim& count,
    std::string_view mode, const MaybeTensor& per_sample_weights, const Dim& padding_idx) {
  require_table(kBag, indices, weight);
  api::require_floating(kBag, "weight", weight);
  const Mode how = mode_of(mode);
  if (indices.ndim() != 1 || offsets.ndim() != 1 || !is_integer(offsets.dtype())) {
    fail("{}: takes a matrix of indices, or a vector with one of integer offsets, not {} and {} {}",
         kBag, indices.shape(), offsets.dtype(), offsets.shape());
  }
  if (per_sample_weights && how != Mode::Sum) {
    fail(R"({}: per-sample weights need the mode "sum", not "{}")", kBag, mode);
  }
  const Tensor owners = owners_of(checked_offsets(offsets, indices.numel()), indices.numel());
  const Bags bags(indices, owners, count, padding_idx);
  const Tensor rows =
      weighed(api::widen(index_select(weight, 0, indices), weight.dtype()), per_sample_weights);
  const Tensor total =
      bags.reduce(rows, how == Mode::Max ? ScatterReduce::Max : ScatterReduce::Sum);
  const Tensor sizes =
      flatten(bags.reduce(ones({indices.numel(), 1}, DType::Int64), ScatterReduce::Sum));
  const Tensor max_indices = rows_of_peaks(bags, indices, rows, total);
  const auto backward = [=, name = std::string(mode)](const Tensor& g, const Tensor& /*y*/) {
    return embedding_bag_backward(g, indices, weight, offsets, name, per_sample_weights,
                                  padding_idx, sizes, max_indices);
  };
  const Tensor output =
      api::with_gradients(how == Mode::Mean ? shared_among(total, sizes) : total,
                          {weight, per_sample_weights.value_or(zeros({}))}, backward);
  return {output.to(weight.dtype()), owners, sizes, max_indices};
}

std::vector<Tensor> embedding_bag_backward(const Tensor& grad, const Tensor& indices,
                                           const Tensor& weight, const Tensor& offsets,
                                           std::string_view mode,
                                           const MaybeTensor& per_sample_weights,
                                           const Dim& padding_idx, const Tensor& sizes,
                                           const Tensor& max_indices) {
  const Mode how = mode_of(mode);
  const Tensor g = api::widen(grad, grad.dtype());
  const Tensor nothing = zeros_like(weight, g.dtype());
  if (how == Mode::Max) {
    return {scatter_add(nothing, 0, max_indices, where(unsqueeze(sizes, 1) > 0, g, 0)),
            zeros_like(indices, g.dtype())};
  }
  const Bags bags(indices, owners_of(offsets, indices.numel()), g.size(0), padding_idx);
  const Tensor shares = bags.spread(how == Mode::Mean ? shared_among(g, sizes) : g);
  return {index_add(nothing, 0, indices, weighed(shares, per_sample_weights)),
          sum(shares * index_select(weight, 0, indices), 1)};
}

Tensor embedding_bag(const Tensor& indices, const Tensor& weight, const MaybeTensor& offsets,
                     std::string_view mode, const MaybeTensor& per_sample_weights,
                     bool include_last_offset, std::optional<int64_t> padding_idx) {
  require_table(kBag, indices, weight);
  if (indices.ndim() != (offsets ? 1 : 2)) {
    fail("{}: the indices {} must be a vector with offsets, or a matrix without", kBag,
         indices.shape());
  }
  if (per_sample_weights) {
    api::require_shape(kBag, "per-sample weights", *per_sample_weights, indices.shape());
  }
  const Dim rows = weight.size(0);
  if (padding_idx &&
      (provably_at_most(rows, *padding_idx) || api::surely_less(*padding_idx, -rows))) {
    fail("{}: the padding index {} is not one of the {} rows", kBag, *padding_idx, rows);
  }
  const Dim padding = !padding_idx ? Dim(-1) : *padding_idx + (*padding_idx < 0 ? rows : Dim(0));
  const Tensor starts = offsets ? *offsets : arange(indices.size(0)) * indices.size(1);
  const Dim count = starts.numel() - (offsets && include_last_offset ? 1 : 0);
  const MaybeTensor scales = per_sample_weights ? flatten(*per_sample_weights) : MaybeTensor();
  return std::get<0>(
      native_embedding_bag(flatten(indices), weight, starts, count, mode, scales, padding));
}

}  // namespace frit
