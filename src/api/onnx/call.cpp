#include "api/onnx/call.h"

#include <algorithm>
#include <bit>

#include "api/tensor/handle.h"
#include "frit/ops/elementwise.h"
#include "graph/ir/shape.h"

namespace frit::api::onnx {
namespace {

/// More sizes, axes or scales than an op can use.
constexpr int64_t kMostRead = 1 << 16;

template <typename T>
T only(const Call& call, std::string_view name, std::optional<T> usual) {
  const auto list = call.attribute<std::vector<T>>(
      name, usual ? std::optional(std::vector{*usual}) : std::nullopt);
  if (list.size() != 1) {
    fail("the attribute {} has {} values, not one", name, list.size());
  }
  return list[0];
}

}  // namespace

int axis_among(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    fail("there is no axis {} among {}", axis, rank);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

const Value& Call::tensor_value(size_t n) const {
  if (!has(n) || inputs[n].sequence) {
    fail("input {} must be a tensor", n);
  }
  return inputs[n];
}

const std::vector<Tensor>& Call::sequence(size_t n) const {
  if (!has(n) || !inputs[n].sequence) {
    fail("input {} must be a sequence", n);
  }
  return *inputs[n].sequence;
}

std::vector<Tensor> Call::tensors() const {
  std::vector<Tensor> all{(*this)[0]};
  while (all.size() < inputs.size()) {
    all.push_back((*this)[all.size()]);
  }
  return all;
}

std::vector<Tensor> Call::aligned(size_t count, int kept) const {
  std::vector<Tensor> first;
  while (first.size() < std::max<size_t>(count, 1)) {
    first.push_back((*this)[first.size()]);
  }
  return guards.aligned(std::move(first), kept);
}

int64_t Call::integer(std::string_view name, std::optional<int64_t> usual) const {
  return only(*this, name, usual);
}

double Call::number(std::string_view name, double usual) const {
  return only<double>(*this, name, usual);
}

std::string Call::text(std::string_view name, std::optional<std::string> usual) const {
  return only(*this, name, std::move(usual));
}

int Call::choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
  const std::string given = text(name, std::string(*choices.begin()));
  const auto* found = std::ranges::find(choices, given);
  if (found == choices.end()) {
    fail("the {} {:?} is not supported, only {}", name, given, fmt::join(choices, ", "));
  }
  return static_cast<int>(found - choices.begin());
}

Call::Integers Call::integers(std::string_view name, size_t count, int64_t usual) const {
  auto list = attribute<Integers>(name, Integers(count, usual));
  if (list.size() != count) {
    fail("the attribute {} has {} values, not {}", name, list.size(), count);
  }
  return list;
}

DType Call::dtype(std::string_view name, std::optional<DType> usual) const {
  const std::optional<DType> given = dtype_numbered(integer(name, 0));
  if (!given && !usual) {
    fail("the attribute {} is missing", name);
  }
  return given ? *given : *usual;
}

int Call::axis(std::optional<int64_t> usual, int added) const {
  return axis_among(integer("axis", usual), (*this)[0].ndim() + added);
}

Shape Call::sizes(const Value& value) {
  if (value.known) {
    return *value.known;
  }
  const Tensor x = value.tensor.to(DType::Int64);
  if (guards.pin(x.numel()) > kMostRead) {
    fail("a tensor of shape {} is too large to give sizes", x.shape());
  }
  return peek(x).is_traced() ? ask({{x}})[0].known.value_or(Shape())
                             : Shape(x.to_vector<int64_t>());
}

Shape Call::sizes(size_t n, std::string_view attribute) {
  if (has(attribute)) {
    return this->attribute<Integers>(attribute);
  }
  return sizes(tensor_value(n));
}

Dim Call::size(size_t n, std::string_view attribute) {
  const Shape all = sizes(n, attribute);
  if (all.size() != 1) {
    fail("input {} has {} elements, not one", n, all.size());
  }
  return all[0];
}

Call::Integers Call::constants(size_t n, std::string_view attribute) {
  const Shape pinned = guards.pin(sizes(n, attribute));
  return {pinned.begin(), pinned.end()};
}

std::vector<double> Call::numbers(size_t n) {
  const Tensor& x = (*this)[n];
  if (const std::optional<double>& number = inputs[n].number) {
    return {*number};
  }
  if (x.dtype() == DType::Float32 && !peek(x).is_traced() && x.numel() <= kMostRead) {
    const std::vector<float> floats = x.to_vector<float>();
    return {floats.begin(), floats.end()};
  }
  std::vector<double> all;
  for (const Dim& bits : guards.pin(sizes(bitcast(x.to(DType::Float64), DType::Int64)))) {
    all.push_back(std::bit_cast<double>(bits.value()));
  }
  return all;
}

std::vector<int> Call::axes(size_t n, int rank) {
  if (!has(n) && !has("axes")) {
    return graph::first_axes(rank);
  }
  std::vector<int> all;
  for (const int64_t axis : constants(n, "axes")) {
    all.push_back(axis_among(axis, rank));
  }
  return all;
}

Values Call::ask(Question question) {
  if (answers_.empty()) {
    throw std::move(question);
  }
  return std::exchange(answers_, answers_.subspan(1)).front();
}

const Op* find_op(std::string_view name) {
  for (const auto family :
       {attention_ops, control_ops, creation_ops, elementwise_ops, indexing_ops, pooling_ops,
        product_ops, quantized_ops, recurrent_ops, reduction_ops, resampling_ops, shape_ops}) {
    if (const auto found = std::ranges::find(family(), name, &Op::name); found != family().end()) {
      return &*found;
    }
  }
  return nullptr;
}

}  // namespace frit::api::onnx
