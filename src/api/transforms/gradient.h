/// Lets a composite op give its own gradient, where that of its formula would overflow, cancel or
/// treat a tie otherwise than PyTorch. Outside a differentiation these return `result` as it is.
#pragma once

#include <utility>
#include <vector>

#include "api/tensor/handle.h"
#include "graph/autodiff/tape.h"

namespace frit::api {

inline bool is_recorded(const Tensor& x) { return graph::is_recorded(peek(x)); }

/// Whether this thread is inside a function that is being differentiated.
bool is_differentiating();

/// As below, for a result that is on no tape though some input is.
template <typename Rule>
Tensor attach_gradients(const Tensor& result, const std::vector<Tensor>& inputs, Rule rule) {
  const auto on_nodes = [rule = std::move(rule)](const graph::NodeRef& cotangent,
                                                 const graph::NodeRef& value) {
    return nodes_of(rule(wrap(cotangent), wrap(value)));
  };
  return wrap(graph::with_rule(node_of(result), nodes_of(inputs), on_nodes));
}

/// `rule(cotangent, result)` gives a vector with the gradient of each input. It runs after the op
/// has returned, so it captures by value. It is differentiated in turn for higher derivatives.
template <typename Rule>
Tensor with_gradients(Tensor result, const std::vector<Tensor>& inputs, Rule rule) {
  if (!is_recorded(result)) {
    return result;
  }
  return attach_gradients(result, inputs, std::move(rule));
}

/// The same for one input, whose gradient is `rule(cotangent, x, result)`.
template <typename Rule>
Tensor with_gradient(Tensor result, const Tensor& x, const Rule& rule) {
  if (!is_recorded(result)) {
    return result;
  }
  return with_gradients(std::move(result), {x}, [=](const Tensor& cotangent, const Tensor& value) {
    return std::vector<Tensor>{rule(cotangent, x, value)};
  });
}

/// `result`, with the gradient of what `formula()` gives, which has its shape.
template <typename Formula>
Tensor differentiated_as(Tensor result, const Formula& formula) {
  if (!is_recorded(result)) {
    return result;
  }
  return with_gradients(std::move(result), {formula()}, [](const Tensor& cotangent, const Tensor&) {
    return std::vector{cotangent};
  });
}

}  // namespace frit::api
