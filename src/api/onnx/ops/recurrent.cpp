/// RNN, GRU and LSTM. The inputs of all steps are projected at once, and the host then runs one
/// compiled step at a time.

#include <algorithm>
#include <array>
#include <utility>
#include "api/onnx/call.h"
#include "api/tensor/handle.h"
#include "frit/compile.h"
#include "frit/ops/activation.h"
#include "frit/ops/creation.h"
#include "frit/ops/elementwise.h"
#include "frit/ops/indexing.h"
#include "frit/ops/linalg.h"
#include "frit/ops/shape.h"

namespace frit::api::onnx {
namespace {

using Tensors = std::vector<Tensor>;

/// The kinds differ in their number of gates.
using Gates = int;
constexpr Gates kRnn = 1;
constexpr Gates kGru = 3;
constexpr Gates kLstm = 4;

struct Cell {
  Gates gates = kRnn;
  std::vector<std::string> activations;
  std::optional<double> clip;
  bool resets_after = false;

  Tensor activate(size_t which, const Tensor& x, bool is_gate = true) const {
    const Tensor bounded = clip && is_gate ? clamp(x, -*clip, *clip) : x;
    return activations[which] == "Sigmoid" ? sigmoid(bounded)
           : activations[which] == "Tanh"  ? tanh(bounded)
                                           : relu(bounded);
  }

  /// The weights are the recurrence's, its bias, and any peepholes.
  Tensors next(const Tensors& weights, const Tensor& projected, const Tensors& states) const {
    const Tensor& h = states[0];
    const Tensor recurrent = linear(h, weights[0], weights[1]);
    const auto gate = [&](const Tensor& all, int n) {
      return select(unflatten(all, -1, {gates, -1}), -2, n);
    };
    const Tensor both = projected + recurrent;
    if (gates == kRnn) {
      return {activate(0, both)};
    }
    if (gates == kLstm) {
      const auto peeping = [&](int n, const Tensor& cell) {
        return activate(
            0, weights.size() > 2 ? gate(both, n) + chunk(weights[2], 3)[n] * cell : gate(both, n));
      };
      const Tensor cell =
          peeping(2, states[1]) * states[1] + peeping(0, states[1]) * activate(1, gate(both, 3));
      return {peeping(1, cell) * activate(2, cell, false), cell};
    }
    const auto rows = [&](const Tensor& x, int n) {
      return select(unflatten(x, 0, {3, -1}), 0, n);
    };
    const auto part = [&](const Tensor& x, int n) {
      return resets_after ? gate(recurrent, n)
                          : linear(x, rows(weights[0], n), rows(weights[1], n));
    };
    const Tensor update = activate(0, gate(projected, 0) + part(h, 0));
    const Tensor reset = activate(0, gate(projected, 1) + part(h, 1));
    const Tensor fresh =
        activate(1, gate(projected, 2) + (resets_after ? reset * part(h, 2) : part(reset * h, 2)));
    return {(1 - update) * fresh + update * h};
  }
};

Cell cell_of(const Call& c, Gates gates, int64_t direction) {
  std::vector<std::string> usual{"Sigmoid", "Tanh", "Tanh"};
  usual = gates == kRnn ? std::vector<std::string>{"Tanh"}
                        : std::vector(usual.begin(), usual.begin() + gates - 1);
  const auto named =
      c.attribute<std::vector<std::string>>("activations", std::vector<std::string>());
  for (size_t index = 0; index < usual.size() && !named.empty(); ++index) {
    const size_t place = direction * usual.size() + index;
    usual[index] = place < named.size() ? named[place] : "";
    if (usual[index] != "Sigmoid" && usual[index] != "Tanh" && usual[index] != "Relu") {
      fail("the activation {:?} is not supported", usual[index]);
    }
  }
  if (c.flag("input_forget")) {
    fail("input_forget is not supported");
  }
  return {gates, usual, c.has("clip") ? std::optional(c.number("clip", 0)) : std::nullopt,
          c.flag("linear_before_reset")};
}

/// Its operands are the projections, the lengths, the states and the weights. Its answer is each
/// step's first state, and then the last states.
Question walk(const Cell& cell, bool is_reversed, Tensors operands) {
  const size_t state_count = cell.gates == kLstm ? 2 : 1;
  std::vector<DynamicAxis> axes{{1, 0, "steps"}, {4, 0, "steps"}};
  if (!operands[0].size(1).is_constant()) {
    axes.insert(axes.end(), {{1, 1, "batch"}, {2, 0, "batch"}, {3, 0, "batch"}, {4, 1, "batch"}});
  }
  const auto step = compile(
      [cell](const Tensors& weights, const Tensor& projections, const Tensor& lengths,
             Tensors states, const Tensor& all, const Tensor& time) {
        const Tensors next =
            cell.next(weights, select(narrow(projections, 0, time, 1), 0, 0), states);
        const Tensor is_active = unsqueeze(time < lengths, 1);
        std::ranges::transform(
            next, states, states.begin(),
            [&](const Tensor& now, const Tensor& old) { return where(is_active, now, old); });
        return std::pair(states,
                         slice_update(all, unsqueeze(where(is_active, next[0], 0), 0), 0, time));
      },
      axes, peek(operands[2 + state_count]).is_traced() ? std::vector<int>() : std::vector{0});
  std::vector<Shape> shapes(1 + state_count, operands[2].shape());
  shapes[0] = {operands[0].size(0), operands[0].size(1), operands[2].size(1)};
  operands.push_back(zeros(shapes[0], operands[0].dtype()));
  const auto answer = [=](const Values& given) {
    Tensors x;
    std::ranges::transform(given, std::back_inserter(x), &Value::tensor);
    const auto first_weight = x.begin() + 2 + static_cast<ptrdiff_t>(state_count);
    const Tensors weights(first_weight, x.end() - 1);
    Tensors states(x.begin() + 2, first_weight);
    const int64_t steps = x[0].size(0);
    Tensor all = x.back().to(x[0].device());
    for (int64_t done = 0; done < steps; ++done) {
      std::tie(states, all) =
          step(weights, x[0], x[1], std::exchange(states, {}), std::exchange(all, {}),
               tensor(is_reversed ? steps - 1 - done : done));
    }
    states.insert(states.begin(), all);
    return Values(states.begin(), states.end());
  };
  return {{operands.begin(), operands.end()}, answer, shapes};
}

template <Gates gates>
Results recur(Call& c) {
  const auto by_time = [&](const Tensor& x) { return c.flag("layout") ? transpose(x, 0, 1) : x; };
  const int order = c.choice("direction", {"forward", "reverse", "bidirectional"});
  const Tensor x = by_time(c[0]);
  const Dim batch = x.size(1);
  const Dim hidden = c[2].size(2);
  std::vector<Tensors> results(gates == kLstm ? 3 : 2);
  for (int64_t direction = 0; direction < (order == 2 ? 2 : 1); ++direction) {
    const Tensor bias =
        c.has(3) ? reshape(c[3][direction], {2, -1}) : zeros({2, hidden * gates}, x.dtype());
    Tensors operands{linear(x, c[1][direction], bias[0]),
                     c.has(4) ? reshape(c[4], {batch}).to(DType::Int64) : full({batch}, x.size(0))};
    for (size_t n = 5; n < 4 + results.size(); ++n) {
      operands.push_back(c.has(n) ? reshape(by_time(c[n])[direction], {batch, hidden})
                                  : zeros({batch, hidden}, x.dtype()));
    }
    operands.insert(operands.end(), {c[2][direction], bias[1]});
    operands.insert(operands.end(), c.has(7) ? 1 : 0, c.has(7) ? c[7][direction] : x);
    const Values answer =
        c.ask(walk(cell_of(c, gates, direction), order == 1 || direction == 1, operands));
    for (size_t index = 0; index < results.size(); ++index) {
      const Tensor& y = answer[index].tensor;
      results[index].push_back(c.has(4) && index > 0 ? where(unsqueeze(operands[1] > 0, 1), y, 0)
                                                     : y);
    }
  }
  Tensors outputs{c.flag("layout") ? moveaxis(stack(results[0], 1), 2, 0) : stack(results[0], 1)};
  std::transform(results.begin() + 1, results.end(), std::back_inserter(outputs),
                 [&](const Tensors& each) { return by_time(stack(each)); });
  return outputs;
}

/// Its weights are transposed, and have 8 bits. Unlike ONNX Runtime's, its activations stay floats.
Results recur_with_narrow_weights(Call& c) {
  for (const size_t n : {1, 2}) {
    const auto spread = [&](size_t each) {
      return reshape(c[each], {c[n].size(0), 1, -1}).to(DType::Float32);
    };
    c.inputs[n] =
        transpose((c[n].to(DType::Float32) - spread(2 * n + 7)) * spread(2 * n + 6), 1, 2);
  }
  return recur<kLstm>(c);
}

constexpr auto kOps = std::to_array<Op>({
    {"RNN", recur<kRnn>, "activations clip direction hidden_size layout"},
    {"GRU", recur<kGru>, "activations clip direction hidden_size layout linear_before_reset"},
    {"LSTM", recur<kLstm>, "activations clip direction hidden_size input_forget layout"},
    {"com.microsoft.DynamicQuantizeLSTM", recur_with_narrow_weights,
     "activations clip direction hidden_size input_forget"},
});

}  // namespace

std::span<const Op> recurrent_ops() { return kOps; }

}  // namespace frit::api::onnx
