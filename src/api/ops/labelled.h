/// Sums of products over labelled axes: the one form that matmul, einsum and convolution take.
///
///   a{batch, row, inner} times b{inner, column}, keeping {batch, row, column}
///     -> one contract, with `batch` and `row` as left axes and `column` as a right one
#pragma once

#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#include "frit/tensor.h"

namespace frit::api {

using Labels = std::vector<int>;

/// A tensor with a different label on each axis.
struct Labelled {
  Tensor tensor;
  Labels labels;

  bool has(int label) const;
  int axis_of(int label) const;
  const Dim& extent_of(int label) const { return tensor.shape()[axis_of(label)]; }
};

/// Appends `count` labels: first, first + 1, and so on.
void append_labels(Labels& labels, int first, int count);

/// The dtype in which tensors are multiplied. Throws for bool.
DType product_type(std::string_view op, std::span<const Tensor> factors);

/// Sums over each axis whose label is not kept.
Labelled sum_to(const Labelled& x, const Labels& kept);

/// Multiplies two tensors of one dtype, and sums over each label that is not kept. Axes with the
/// same label are equally long, or one has a single element and stretches.
Labelled multiply(Labelled a, Labelled b, const Labels& kept);

/// The tensor with its axes in the given order, and a new axis for each label that it lacks.
Tensor arrange(const Labelled& x, const Labels& order);

}  // namespace frit::api
