/// The program between two questions, with the tensors that it hands on.
#pragma once

#include <optional>
#include <span>
#include <unordered_map>

#include "frit/onnx.h"
#include "frit/program.h"
#include "graph/ir/node.h"
#include "graph/symbolic/evaluator.h"

namespace frit::api::onnx {

class Piece {
 public:
  Piece() = default;
  /// The results are made from the placeholders and the 0-d random `key`. Unless they must be
  /// `fresh`, one that is an input, a constant or the same as another is not copied.
  Piece(std::span<const Tensor> placeholders, const Tensor& key, std::span<const Tensor> results,
        bool fresh, const std::vector<Dim>& symbols, const OnnxOptions& options);

  /// Whether its ops can take these values of the symbols.
  bool suits(std::span<const int64_t> sizes) const;
  /// The inputs are row-major, as are the results but for constants.
  std::vector<Tensor> run(std::vector<Tensor> inputs, std::span<const int64_t> sizes,
                          std::string* explanation) const;

 private:
  std::optional<Program> program_;
  std::vector<Tensor> constants_;
  /// The dtype and the rank of each output, and all their extents.
  std::vector<std::pair<DType, int>> outputs_;
  graph::SizeEvaluator extents_;
  /// For each result: its place among the inputs, followed by the constants and the outputs.
  std::vector<size_t> places_;
};

}  // namespace frit::api::onnx
