#include "api/onnx/piece.h"

#include <algorithm>

#include "api/ops/generator.h"
#include "api/tensor/handle.h"
#include "frit/ops/elementwise.h"
#include "graph/ir/shape.h"
#include "runtime/memory/memory.h"

namespace frit::api::onnx {

Piece::Piece(std::span<const Tensor> placeholders, const Tensor& key,
             std::span<const Tensor> results, bool fresh, const std::vector<Dim>& symbols,
             const OnnxOptions& options) {
  ProgramSpec spec{.sizes = symbols, .threads = options.threads};
  std::unordered_map<const graph::Node*, size_t> place_of;
  for (const Tensor& x : placeholders) {
    place_of.emplace(&peek(x), spec.inputs.size());
    spec.inputs.push_back({x});
  }
  spec.inputs.push_back({key});
  for (const Tensor& x : results) {
    if (!fresh && !peek(x).is_traced() &&
        place_of.emplace(&peek(x), placeholders.size() + constants_.size()).second) {
      constants_.push_back(x);
    }
  }
  std::vector<Dim> extents;
  for (const Tensor& x : results) {
    const size_t next = placeholders.size() + constants_.size() + outputs_.size();
    places_.push_back(fresh ? next : place_of.emplace(&peek(x), next).first->second);
    if (places_.back() == next) {
      spec.outputs.push_back({x});
      outputs_.emplace_back(x.dtype(), x.ndim());
      std::ranges::copy(x.shape(), std::back_inserter(extents));
    }
  }
  eval(constants_);
  extents_ = graph::SizeEvaluator(symbols, extents);
  if (!outputs_.empty()) {
    program_.emplace(spec);
  }
}

bool Piece::suits(std::span<const int64_t> sizes) const {
  try {
    return !program_ || program_->arena_bytes(sizes) >= 0;
  } catch (const Error&) {
    return false;
  }
}

std::vector<Tensor> Piece::run(std::vector<Tensor> inputs, std::span<const int64_t> sizes,
                               std::string* explanation) const {
  std::vector<void*> addresses;
  std::ranges::transform(inputs, std::back_inserter(addresses),
                         [](const Tensor& x) { return peek(x).buffer()->data; });
  std::vector<Tensor> values = std::move(inputs);
  values.insert(values.end(), constants_.begin(), constants_.end());
  if (program_) {
    const GeneratorState generator = advance_generator(1);
    uint64_t key = generator.key * 0x9E3779B97F4A7C15 + generator.counter;
    addresses.push_back(&key);
    const std::vector<int64_t> extents = extents_(sizes);
    std::vector<void*> outputs;
    for (auto next = extents.begin(); const auto& [dtype, rank] : outputs_) {
      const Shape shape(next, next + rank);
      next += rank;
      graph::check_shape("run", shape, dtype);
      graph::Buffer buffer = runtime::allocate_buffer(shape, dtype, program_->device());
      outputs.push_back(buffer.data);
      values.push_back(
          wrap(graph::Node::make(dtype, shape, std::move(buffer), program_->device())));
    }
    program_->run(addresses, outputs, {.sizes = sizes});
    if (explanation != nullptr) {
      *explanation += program_->explain();
    }
  }
  std::vector<Tensor> results;
  std::ranges::transform(places_, std::back_inserter(results),
                         [&](size_t place) { return values[place]; });
  return results;
}

}  // namespace frit::api::onnx
