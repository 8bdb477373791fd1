/// Loops, which the host runs one pass of the body at a time, and sequences. An If is a jump
/// (graph.h).

#include <algorithm>
#include <array>
#include <utility>
#include "api/onnx/runner.h"
#include "api/tensor/handle.h"
#include "frit/ops/creation.h"
#include "frit/ops/indexing.h"
#include "frit/ops/shape.h"

namespace frit::api::onnx {
namespace {

using Tensors = std::vector<Tensor>;

/// The states that a body hands from pass to pass, and what it gives in each.
class Passes {
 public:
  /// The body gives `leading` values before its states.
  Passes(const Runner& body, Values states, Values captured, size_t leading)
      : body_(body), states_(std::move(states)), captured_(std::move(captured)), leading_(leading) {
    if (body.graph().outputs.size() < leading + states_.size()) {
      fail("the body of a loop has too few outputs for {} states", states_.size());
    }
    rows.resize(body.graph().outputs.size() - leading - states_.size());
  }

  /// Gives the body's first output.
  Value run(Values inputs, const Values& after_states) {
    for (const Values* more : {&std::as_const(states_), &after_states, &std::as_const(captured_)}) {
      inputs.insert(inputs.end(), more->begin(), more->end());
    }
    const Values outputs = body_.run(std::move(inputs));
    auto next = outputs.begin() + static_cast<ptrdiff_t>(leading_);
    std::ranges::generate(states_, [&] { return *next++; });
    std::ranges::for_each(rows, [&](Tensors& list) { list.push_back(next++->tensor); });
    return outputs.empty() ? Value() : outputs[0];
  }

  /// The states, and each list of rows stacked along its axis.
  Values results(const Call::Integers& axes) const {
    Values all = states_;
    for (size_t index = 0; index < rows.size(); ++index) {
      const auto declared = body_.graph().empty_stacks.find(leading_ + all.size());
      if (rows[index].empty() && declared == body_.graph().empty_stacks.end()) {
        fail("a loop makes no pass, and its body declares no type for what it collects");
      }
      const Tensor stacked = rows[index].empty() ? declared->second : stack(rows[index]);
      all.emplace_back(
          moveaxis(stacked, 0, axis_among(index < axes.size() ? axes[index] : 0, stacked.ndim())));
    }
    return all;
  }

  std::vector<Tensors> rows;

 private:
  const Runner& body_;
  Values states_;
  Values captured_;
  size_t leading_;
};

/// The inputs and then what the body captures, which `answer` gets apart.
Results ask_with_body(Call& c, const std::function<Values(const Runner&, Values, Values)>& answer) {
  if (!c.node.body) {
    fail("it has no body");
  }
  Values operands = c.inputs;
  operands.insert(operands.end(), c.captured.begin(), c.captured.end());
  return c.ask(
      {operands, [answer, body = c.node.body, count = std::ssize(c.inputs)](const Values& all) {
         return answer(*body, {all.begin(), all.begin() + count}, {all.begin() + count, all.end()});
       }});
}

Results loop(Call& c) {
  c.inputs.resize(std::max<size_t>(c.inputs.size(), 2));
  return ask_with_body(c, [](const Runner& body, Values x, Values captured) {
    Passes passes(body, {x.begin() + 2, x.end()}, std::move(captured), 1);
    const int64_t most = x[0].tensor.defined() ? x[0].tensor.item<int64_t>() : INT64_MAX;
    Tensor goes_on = x[1].tensor.defined() ? x[1].tensor : tensor(true);
    for (int64_t pass = 0; pass < most && goes_on.item<bool>(); ++pass) {
      const Value condition = passes.run({tensor(pass), goes_on}, {});
      goes_on = x[1].tensor.defined() || !x[0].tensor.defined() ? condition.tensor : goes_on;
    }
    return passes.results({});
  });
}

Results scan(Call& c) {
  const int64_t scanned = c.integer("num_scan_inputs");
  const int64_t first = std::ssize(c.inputs) - scanned;
  if (c.node.opset < 9) {
    fail("it is not supported before opset 9");
  }
  if (scanned < 1 || first < 0) {
    fail("it must scan from 1 to {} inputs", c.inputs.size());
  }
  const Call::Integers axes = c.integers("scan_input_axes", scanned, 0);
  const Call::Integers directions = c.integers("scan_input_directions", scanned, 0);
  for (int64_t index = 0; index < scanned; ++index) {
    const Tensor x =
        moveaxis(c[first + index], axis_among(axes[index], c[first + index].ndim()), 0);
    c.inputs[first + index] = directions[index] != 0 ? flip(x, 0) : x;
  }
  const auto output_axes = c.attribute<Call::Integers>("scan_output_axes", Call::Integers());
  const auto reversed = c.attribute<Call::Integers>("scan_output_directions", Call::Integers());
  return ask_with_body(c, [=](const Runner& body, Values x, Values captured) {
    Passes passes(body, {x.begin(), x.begin() + first}, std::move(captured), 0);
    for (int64_t pass = 0; pass < x.back().tensor.size(0); ++pass) {
      Values rows;
      for (const Value& each : std::span(x).subspan(first)) {
        rows.emplace_back(each.tensor[pass]);
      }
      passes.run({}, rows);
    }
    for (size_t index = 0; index < std::min(reversed.size(), passes.rows.size()); ++index) {
      std::ranges::reverse(reversed[index] != 0 ? std::span(passes.rows[index])
                                                : std::span<Tensor>());
    }
    return passes.results(output_axes);
  });
}

Value sequence_of(Tensors tensors) {
  Value value;
  value.sequence = std::move(tensors);
  return value;
}

/// Input n counts from either end, and may name the place after the last element if `is_new`.
Tensors::iterator place_in(Tensors& sequence, Call& c, size_t n, bool is_new = false) {
  const int64_t count = std::ssize(sequence);
  const int64_t place = c.has(n) ? c.guards.pin(c.size(n)) : is_new ? count : -1;
  return sequence.begin() +
         (is_new && place == count ? count : axis_among(place, static_cast<int>(count)));
}

Results split_to_sequence(Call& c) {
  const int axis = c.axis(0);
  if (!c.has(1)) {
    return sequence_of(c.flag("keepdims", true) ? split(c[0], Dim(1), axis) : unbind(c[0], axis));
  }
  return sequence_of(c[1].ndim() == 0 ? split(c[0], c.size(1), axis)
                                      : split(c[0], c.sizes(1), axis));
}

Results concat_from_sequence(Call& c) {
  const Tensors& parts = c.sequence(0);
  const int added = c.flag("new_axis") ? 1 : 0;
  const int axis = axis_among(c.integer("axis"), parts.empty() ? 1 : parts[0].ndim() + added);
  return added != 0 ? stack(parts, axis) : concat(parts, axis);
}

constexpr auto kOps = std::to_array<Op>({
    {"Loop", loop, "body"},
    {"Scan", scan,
     "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
     "scan_output_directions"},
    {"SequenceEmpty", [](Call& /*c*/) -> Results { return sequence_of({}); }, "dtype"},
    {"SequenceConstruct", [](Call& c) -> Results { return sequence_of(c.tensors()); }},
    {"SequenceLength",
     [](Call& c) -> Results {
       return known_value({c.sequence(0).size()}, {}, DType::Int64, c.device);
     }},
    {"SequenceAt",
     [](Call& c) -> Results {
       Tensors all = c.sequence(0);
       return *place_in(all, c, 1);
     }},
    {"SequenceInsert",
     [](Call& c) -> Results {
       Tensors all = c.sequence(0);
       all.insert(place_in(all, c, 2, true), c[1]);
       return sequence_of(all);
     }},
    {"SequenceErase",
     [](Call& c) -> Results {
       Tensors all = c.sequence(0);
       all.erase(place_in(all, c, 1));
       return sequence_of(all);
     }},
    {"SplitToSequence", split_to_sequence, "axis keepdims"},
    {"ConcatFromSequence", concat_from_sequence, "axis new_axis"},
    {"OptionalHasElement",
     [](Call& c) -> Results { return known_value({c.has(0)}, {}, DType::Bool, c.device); }},
    {"OptionalGetElement", [](Call& c) -> Results { return c.has(0) ? c.inputs[0] : c[0]; }},
    {"Optional", [](Call& c) -> Results { return c.has(0) ? c.inputs[0] : Value(); }},
});

}  // namespace

std::span<const Op> control_ops() { return kOps; }

}  // namespace frit::api::onnx
