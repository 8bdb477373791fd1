/// One node as its op sees it while it is traced.
#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "api/onnx/graph.h"
#include "api/onnx/guards.h"
#include "graph/ir/fail.h"

namespace frit::api::onnx {

/// What an op needs that only a run can give. A program ends there, and the next one is traced from
/// the start of that op, which then gets the answer.
struct Question {
  Values operands = {};
  /// Takes the operands in memory. Without it, the answer is the int64 operand with its elements
  /// known.
  std::function<Values(Values)> answer = nullptr;
  /// Those of the answer's tensors. If they are not given, a size becomes a symbol once it changes.
  std::vector<Shape> shapes = {};
};

class Call {
 public:
  using Integers = std::vector<int64_t>;

  Call(const Node& node, Values inputs, Values captured, Guards& guards,
       std::span<const Values> answers, Device device)
      : node(node),
        inputs(std::move(inputs)),
        captured(std::move(captured)),
        guards(guards),
        device(device),
        answers_(answers) {}

  bool has(size_t n) const {
    return n < inputs.size() && (inputs[n].tensor.defined() || inputs[n].sequence);
  }
  bool wants(size_t output) const {
    return output < node.outputs.size() && node.outputs[output] != kLeftOut;
  }
  /// These throw for an input that is missing, or is of the other kind.
  const Value& tensor_value(size_t n) const;
  const Tensor& operator[](size_t n) const { return tensor_value(n).tensor; }
  const std::vector<Tensor>& sequence(size_t n) const;
  std::optional<Tensor> optional(size_t n) const {
    return has(n) ? std::optional((*this)[n]) : std::nullopt;
  }
  std::vector<Tensor> tensors() const;
  /// The first inputs, ready to broadcast.
  std::vector<Tensor> aligned(size_t count, int kept = 0) const;

  // Attributes. One without a default is required.
  bool has(std::string_view name) const { return node.attributes.contains(name); }
  template <typename T>
  T attribute(std::string_view name, std::optional<T> usual = std::nullopt) const {
    const auto found = node.attributes.find(name);
    if (found == node.attributes.end() ? !usual : !std::holds_alternative<T>(found->second)) {
      fail("the attribute {} is missing, or has another type", name);
    }
    return found == node.attributes.end() ? *usual : std::get<T>(found->second);
  }
  int64_t integer(std::string_view name, std::optional<int64_t> usual = std::nullopt) const;
  bool flag(std::string_view name, bool usual = false) const {
    return integer(name, usual ? 1 : 0) != 0;
  }
  double number(std::string_view name, double usual) const;
  std::string text(std::string_view name, std::optional<std::string> usual = std::nullopt) const;
  /// Its place among the choices, of which the first is the default.
  int choice(std::string_view name, std::initializer_list<std::string_view> choices) const;
  /// With one number for each of `count`.
  Integers integers(std::string_view name, size_t count, int64_t usual) const;
  DType dtype(std::string_view name, std::optional<DType> usual = std::nullopt) const;
  /// The attribute "axis", from 0, among those of the first input and `added` more.
  int axis(std::optional<int64_t> usual, int added = 0) const;

  // Elements that the host needs. Older opsets give some as an attribute.
  Shape sizes(const Value& value);
  Shape sizes(size_t n, std::string_view attribute = "");
  Dim size(size_t n, std::string_view attribute = "");
  Integers constants(size_t n, std::string_view attribute = "");
  std::vector<double> numbers(size_t n);
  /// Input n or the attribute "axes", from 0 and among so many. Without either, all of them.
  std::vector<int> axes(size_t n, int rank);
  /// The first time, it throws the question.
  Values ask(Question question);

  const Node& node;
  Values inputs;
  Values captured;
  Guards& guards;
  Device device;

 private:
  std::span<const Values> answers_;
};

/// From 0, among so many.
int axis_among(int64_t axis, int rank);

struct Results : Values {
  Results(Tensor tensor) : Values{std::move(tensor)} {}
  Results(Value value) : Values{std::move(value)} {}
  Results(Values values) : Values(std::move(values)) {}
  Results(const std::vector<Tensor>& tensors) : Values(tensors.begin(), tensors.end()) {}
  Results(std::initializer_list<Tensor> tensors) : Values(tensors.begin(), tensors.end()) {}
};

struct Op {
  /// After its domain and a dot, unless that is ONNX's own.
  std::string_view name;
  Results (*run)(Call& call) = nullptr;
  /// With spaces between. A node that has any other is refused.
  std::string_view attributes = {};
};

const Op* find_op(std::string_view name);

// One family in each file of ops/.
std::span<const Op> attention_ops();
std::span<const Op> control_ops();
std::span<const Op> creation_ops();
std::span<const Op> elementwise_ops();
std::span<const Op> indexing_ops();
std::span<const Op> pooling_ops();
std::span<const Op> product_ops();
std::span<const Op> quantized_ops();
std::span<const Op> recurrent_ops();
std::span<const Op> reduction_ops();
std::span<const Op> resampling_ops();
std::span<const Op> shape_ops();

}  // namespace frit::api::onnx
