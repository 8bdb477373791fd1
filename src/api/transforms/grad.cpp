#include "frit/grad.h"

#include <ranges>
#include <unordered_map>

#include "api/tensor/access.h"
#include "api/transforms/gradient.h"
#include "frit/mesh.h"
#include "frit/ops/creation.h"
#include "frit/runtime.h"
#include "graph/autodiff/gradient.h"
#include "graph/ir/fail.h"

namespace frit {
namespace {

using graph::Node;
using graph::NodeRef;

thread_local int differentiations = 0;

/// Keeps a tape open while a function runs, and no longer, even if that throws.
class Recording {
 public:
  Recording() { ++differentiations; }
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording() {
    --differentiations;
    tape->close();
  }

  const std::shared_ptr<graph::Tape> tape = std::make_shared<graph::Tape>();
};

bool has_gradient(const Tensor& x) { return is_floating(x.dtype()); }

/// Integers may ride along with floats, as the indices of a `TopK` do. Alone they are a mistake.
void require_a_float(std::string_view op, std::string_view role, const std::vector<Tensor>& tensors,
                     std::string_view remedy) {
  if (!tensors.empty() && std::ranges::none_of(tensors, has_gradient)) {
    fail("{}: {} 0 is {} {}, and only floating tensors have gradients: {}", op, role,
         tensors[0].dtype(), tensors[0].shape(), remedy);
  }
}

/// The sums that flow back along one tape.
class Cotangents {
 public:
  explicit Cotangents(std::shared_ptr<graph::Tape> tape) : tape_(std::move(tape)) {}

  bool is_wanted(const Node& x) const {
    return std::ranges::count(x.tapes, tape_) != 0 && x.shape.numel() != 0;
  }

  /// Each sum is a tensor, so a backward pass that grows too deep is flushed like any other graph.
  void add(const Node& x, const NodeRef& gradient) {
    if (gradient && is_wanted(x)) {
      Tensor& total = totals_[&x];
      const Tensor term = api::wrap(graph::fit_gradient(gradient, x));
      total = total.defined() ? total + term : term;
    }
  }

  /// Undefined for zero.
  Tensor take(const Node& x) {
    const auto total = totals_.extract(&x);
    return total ? std::move(total.mapped()) : Tensor();
  }

  void pass_back(const graph::TapeEntry& entry) {
    const Tensor total = take(*entry.result);
    if (!total.defined()) {
      return;
    }
    std::optional<Label> label;
    if (const graph::OriginRef& origin = entry.result->origin) {
      label.emplace(origin->label + ".backward", origin->source);
    }
    const NodeRef cotangent = api::node_of(total);
    const auto given = entry.rule ? entry.rule(cotangent, entry.result) : std::vector<NodeRef>();
    for (size_t index = 0; index < entry.operands.size(); ++index) {
      if (const Node& x = *entry.operands[index]; is_wanted(x)) {
        add(x, entry.rule ? given[index] : graph::gradient_of(entry, index, cotangent));
      }
    }
  }

 private:
  std::shared_ptr<graph::Tape> tape_;
  std::unordered_map<const Node*, Tensor> totals_;
};

}  // namespace

bool api::is_differentiating() { return differentiations != 0; }

namespace detail {

struct Backward::State {
  std::string_view op;
  std::shared_ptr<graph::Tape> tape;
  /// The first of them are the floating inputs.
  std::vector<graph::TapeEntry> entries;
  Flattened inputs;
  Flattened results;
};

Backward::Backward(const char* op, Flattened inputs,
                   const std::function<Flattened(Flattened)>& function) {
  require_a_float(op, "input", inputs.tensors,
                  "convert it with to(dtype), or leave it out of what is differentiated");
  const Recording recording;
  for (Tensor& input : inputs.tensors | std::views::filter(has_gradient)) {
    input = TensorAccess::adopt(graph::watch(api::node_of(input), recording.tape));
  }
  Flattened results = function(inputs);
  require_a_float(op, "result", results.tensors, "return a floating one");
  state_ = std::make_shared<const State>(
      State{op, recording.tape, recording.tape->close(), std::move(inputs), std::move(results)});
}

Flattened Backward::operator()(const Flattened& cotangents) const {
  const auto& [op, tape, entries, inputs, results] = *state_;
  if (cotangents.structure != results.structure) {
    fail(
        "{}: the cotangent and the result differ in structure: give one tensor for each of the "
        "result's, with the same lengths, keys and plain values",
        op);
  }
  Cotangents sums(tape);
  for (size_t index = 0; index < results.tensors.size(); ++index) {
    const Tensor& result = results.tensors[index];
    const Tensor& cotangent = cotangents.tensors[index];
    if (!has_gradient(result)) {
      continue;
    }
    if (cotangent.shape() != result.shape() || !has_gradient(cotangent)) {
      fail("{}: cotangent {} is {} {}: it must be floating, and have its result's shape {}", op,
           index, cotangent.dtype(), cotangent.shape(), result.shape());
    }
    sums.add(api::peek(result), api::node_of(cotangent));
  }
  const auto watched = std::ranges::count_if(inputs.tensors, has_gradient);
  for (const graph::TapeEntry& entry : std::span(entries).subspan(watched) | std::views::reverse) {
    sums.pass_back(entry);
  }
  Flattened gradients{.sizes = inputs.sizes, .structure = inputs.structure};
  for (const Tensor& input : inputs.tensors) {
    const Tensor total = sums.take(api::peek(input));
    gradients.tensors.push_back(total.defined() ? shard_like(total, input) : zeros_like(input));
  }
  return gradients;
}

Flattened Backward::gradients() const {
  const Tensor& result = state_->results.tensors[0];
  if (result.ndim() != 0) {
    fail(
        "{}: the function returned shape {}, not a single number: reduce it with sum or mean, or "
        "use vjp",
        state_->op, result.shape());
  }
  return (*this)({{ones_like(result)}});
}

}  // namespace detail
}  // namespace frit
