#include "api/ops/labelled.h"

#include <algorithm>

#include "api/tensor/handle.h"
#include "frit/ops/elementwise.h"
#include "frit/ops/shape.h"
#include "graph/ir/build.h"
#include "graph/ir/fail.h"

namespace frit::api {
namespace {

bool contains(const Labels& labels, int label) { return std::ranges::count(labels, label) != 0; }

Labels joined(Labels first, const Labels& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// The labels of x that the other lacks.
Labels own_labels(const Labelled& x, const Labelled& other) {
  Labels own = x.labels;
  std::erase_if(own, [&](int label) { return other.has(label); });
  return own;
}

/// Drops the axes that would stretch to match the other's. They then belong to the other alone, so
/// the contract reuses x along them, which it could not do along an expanded batch axis.
void drop_stretched(Labelled& x, const Labelled& other) {
  Labels labels;
  Shape shape;
  for (const int label : x.labels) {
    if (x.extent_of(label) != 1 || !other.has(label) || other.extent_of(label) == 1) {
      labels.push_back(label);
      shape.push_back(x.extent_of(label));
    }
  }
  x = {reshape(x.tensor, shape), std::move(labels)};
}

}  // namespace

bool Labelled::has(int label) const { return contains(labels, label); }

int Labelled::axis_of(int label) const {
  return static_cast<int>(std::ranges::find(labels, label) - labels.begin());
}

void append_labels(Labels& labels, int first, int count) {
  for (int offset = 0; offset < count; ++offset) {
    labels.push_back(first + offset);
  }
}

DType product_type(std::string_view op, std::span<const Tensor> factors) {
  DType dtype = DType::Bool;
  for (const Tensor& factor : factors) {
    dtype = promote_types(dtype, factor.dtype());
  }
  if (dtype == DType::Bool) {
    fail("{}: is not defined for bool: convert the operands with to(dtype)", op);
  }
  return dtype;
}

Labelled sum_to(const Labelled& x, const Labels& kept) {
  Labels labels;
  std::vector<int> summed;
  for (const int label : x.labels) {
    if (contains(kept, label)) {
      labels.push_back(label);
    } else {
      summed.push_back(x.axis_of(label));
    }
  }
  return {wrap(graph::reduce(graph::Op::Add, node_of(x.tensor), summed)), std::move(labels)};
}

Labelled multiply(Labelled a, Labelled b, const Labels& kept) {
  drop_stretched(a, b);
  drop_stretched(b, a);
  a = sum_to(a, joined(kept, b.labels));
  b = sum_to(b, joined(kept, a.labels));

  graph::ContractAxes axes;
  Labels batch;
  for (const int label : a.labels) {
    if (b.has(label) && contains(kept, label)) {
      batch.push_back(label);
      axes.lhs_batch.push_back(a.axis_of(label));
      axes.rhs_batch.push_back(b.axis_of(label));
    } else if (b.has(label)) {
      axes.lhs_reduced.push_back(a.axis_of(label));
      axes.rhs_reduced.push_back(b.axis_of(label));
    }
  }
  const Labels unshared = joined(own_labels(a, b), own_labels(b, a));
  // A contract earns its tiling only where there is a sum, and an operand to reuse.
  if (axes.lhs_reduced.empty() || unshared.empty()) {
    const Labels all = joined(a.labels, own_labels(b, a));
    return sum_to({arrange(a, all) * arrange(b, all), all}, kept);
  }
  return {wrap(graph::contract(node_of(a.tensor), node_of(b.tensor), axes)),
          joined(batch, unshared)};
}

Tensor arrange(const Labelled& x, const Labels& order) {
  std::vector<int> axes;
  Shape shape;
  for (const int label : order) {
    if (x.has(label)) {
      axes.push_back(x.axis_of(label));
    }
    shape.push_back(x.has(label) ? x.extent_of(label) : Dim(1));
  }
  return reshape(permute(x.tensor, axes), shape);
}

}  // namespace frit::api
