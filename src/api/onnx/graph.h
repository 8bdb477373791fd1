/// An ONNX model, cut loose from protobuf. Each value has a number, and functions and the branches
/// of an If are spelled out among the nodes.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "api/onnx/value.h"
#include "frit/onnx.h"

namespace frit::api::onnx {

/// The number of an operand or a result that is left out.
inline constexpr int kLeftOut = -1;

struct Op;
class Runner;

/// A single number or text is a list of one.
using Attribute =
    std::variant<std::vector<int64_t>, std::vector<double>, std::vector<std::string>, Value>;

struct Node {
  /// Without one it is a jump over the next `skipped` nodes, unless it has an input that is true.
  const Op* op = nullptr;
  size_t skipped = 0;
  /// Such as `Conv`, and the model's name for the node.
  std::string type = {};
  std::string name = {};
  int64_t opset = 0;
  std::vector<int> inputs = {};
  std::vector<int> outputs = {};
  std::map<std::string, Attribute, std::less<>> attributes = {};
  /// Of a loop. It takes the values from outside it, which are `captured`, after its own inputs.
  std::shared_ptr<const Runner> body = nullptr;
  std::vector<int> captured = {};
};

/// What the graphs of one model share.
struct Context {
  OnnxOptions options;
  /// By their numbers.
  std::map<int, Value> constants = {};
};

struct Graph {
  std::vector<Node> nodes;
  std::vector<int> inputs = {};
  std::vector<int> outputs = {};
  /// For each output that is a tensor of a declared type: none of its values, stacked.
  std::map<size_t, Tensor> empty_stacks = {};
};

struct Model {
  std::shared_ptr<const Context> context;
  Graph graph;
  std::vector<OnnxPort> inputs;
  std::vector<OnnxPort> outputs;
  std::map<std::string, std::string> metadata;
};

/// By the number that ONNX gives it, if frit has it.
std::optional<DType> dtype_numbered(int64_t number);

Model read_model(const std::string& path, const OnnxOptions& options);
Model parse_model(std::string_view bytes, const OnnxOptions& options);

}  // namespace frit::api::onnx
