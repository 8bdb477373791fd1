/// From protobuf's messages to a Model.

#include <additions.pb.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <algorithm>
#include <array>
#include <climits>
#include <deque>
#include <set>

#include "api/io/file.h"
#include "api/onnx/order.h"
#include "api/onnx/runner.h"
#include "api/onnx/weights.h"
#include "frit/ops/creation.h"
#include "graph/sharding/members.h"
#include "runtime/support/settings.h"

namespace frit::api::onnx {
namespace {

constexpr int64_t kNewestOpset = 29;
/// Once functions are spelled out, which could otherwise take for ever.
constexpr size_t kMostNodes = 1 << 20;
constexpr int kDeepestNesting = 64;
constexpr size_t kMostRefusalsShown = 200;

using Nodes = google::protobuf::RepeatedPtrField<proto::NodeProto>;
using Attributes = std::map<std::string, const proto::AttributeProto*>;

std::string domain_of(const std::string& name) { return name == "ai.onnx" ? "" : name; }

std::map<std::string, int64_t> opsets_of(const auto& holder) {
  std::map<std::string, int64_t> opsets;
  for (const proto::OperatorSetIdProto& opset : holder.opset_import()) {
    opsets[domain_of(opset.domain())] = opset.version();
  }
  return opsets;
}

template <typename Additions>
Additions additions_to(const google::protobuf::MessageLite& message) {
  Additions additions;
  return additions.ParseFromString(message.SerializeAsString()) ? additions : Additions();
}

/// The names of a graph or a function, and the attributes that the latter was called with.
struct Scope {
  const Scope* outer = nullptr;
  std::map<std::string, int64_t> opsets = {};
  Attributes given = {};
  int depth = 0;
  std::map<std::string, int> numbers = {};

  Scope inner() const { return {this, opsets, given, depth + 1}; }
};

class Reader {
 public:
  Reader(Source source, const OnnxOptions& options)
      : source_(std::move(source)), context_(std::make_shared<Context>(Context{options})) {
    for (const proto::FunctionProto& function : source_.model->functions()) {
      const auto additions = additions_to<frit_onnx::FunctionAdditions>(function);
      Function& entry =
          functions_[{domain_of(function.domain()), function.name(), additions.overload()}];
      entry.body = &function;
      for (const std::string& bytes : additions.default_attributes()) {
        if (!entry.defaults.emplace_back().ParseFromString(bytes)) {
          reject("the function {} is damaged", excerpt(function.name()));
        }
      }
    }
  }

  Model read() && {
    const proto::ModelProto& file = *source_.model;
    if (!file.has_graph() || file.opset_import().empty()) {
      reject("the file is truncated, or is no ONNX model: it lacks a graph or an opset");
    }
    Scope scope{.opsets = opsets_of(file)};
    Model model{context_, read_graph(file.graph(), scope)};
    for (const proto::ValueInfoProto& input : file.graph().input()) {
      if (!context_->constants.contains(number_of(input.name(), scope))) {
        model.inputs.push_back(port_of(input, "input"));
      }
    }
    for (const proto::ValueInfoProto& output : file.graph().output()) {
      model.outputs.push_back(port_of(output, "output"));
    }
    for (const proto::StringStringEntryProto& entry : file.metadata_props()) {
      model.metadata[entry.key()] = entry.value();
    }
    if (!refusals_.empty()) {
      const size_t shown = std::min(refusals_.size(), kMostRefusalsShown);
      reject(
          "the model has what frit does not support:\n  {}{}",
          fmt::join(std::span(refusals_).first(shown), "\n  "),
          shown < refusals_.size() ? fmt::format("\n  and {} more", refusals_.size() - shown) : "");
    }
    return model;
  }

 private:
  struct Function {
    const proto::FunctionProto* body = nullptr;
    std::deque<proto::AttributeProto> defaults;
  };

  template <typename... Arguments>
  [[noreturn]] void reject(fmt::format_string<Arguments...> format,
                           Arguments&&... arguments) const {
    fail("{}: {}", source_.context, fmt::format(format, std::forward<Arguments>(arguments)...));
  }

  void refuse(const std::string& what, const Node& node) {
    refusals_.push_back(fmt::format("{}, in the node {}", what, excerpt(node.name)));
  }

  int declare(const std::string& name, Scope& scope) {
    if (!name.empty() && !scope.numbers.emplace(name, value_count_).second) {
      reject("two values have the name {}", excerpt(name));
    }
    return name.empty() ? kLeftOut : value_count_++;
  }

  int number_of(const std::string& name, const Scope& scope) const {
    for (const Scope* each = &scope; each != nullptr && !name.empty(); each = each->outer) {
      if (const auto found = each->numbers.find(name); found != each->numbers.end()) {
        return found->second;
      }
    }
    if (!name.empty()) {
      reject("nothing gives the value {}", excerpt(name));
    }
    return kLeftOut;
  }

  std::vector<int> numbers_of(const auto& names, const Scope& scope) const {
    std::vector<int> numbers;
    std::ranges::transform(names, std::back_inserter(numbers),
                           [&](const std::string& name) { return number_of(name, scope); });
    return numbers;
  }

  OnnxPort port_of(const proto::ValueInfoProto& info, std::string_view role) {
    const proto::TypeProto::Tensor& type = info.type().tensor_type();
    const std::optional<DType> dtype = dtype_numbered(type.elem_type());
    if (!dtype &&
        (role == "input" || info.type().value_case() != proto::TypeProto::VALUE_NOT_SET)) {
      refusals_.push_back(fmt::format("the {} {}, which is {}", role, excerpt(info.name()),
                                      info.type().has_tensor_type()
                                          ? "of the type " + name_of_type(type.elem_type())
                                          : "no tensor"));
    }
    std::vector<OnnxPort::Extent> shape;
    for (const proto::TensorShapeProto::Dimension& extent : type.shape().dim()) {
      shape.push_back(extent.has_dim_value() && extent.dim_value() >= 0
                          ? OnnxPort::Extent(extent.dim_value())
                          : extent.dim_param());
    }
    return {info.name(), dtype.value_or(DType::Float32),
            type.has_shape() ? std::optional(shape) : std::nullopt};
  }

  Value tensor_of(const proto::TensorProto& tensor, bool is_in_model) {
    if (dtype_numbered(tensor.data_type()) || has_four_bits(tensor.data_type())) {
      return read_tensor(tensor, is_in_model, source_, context_->options.device);
    }
    refusals_.push_back(fmt::format("the tensor {}, which is of the type {}",
                                    excerpt(tensor.name()), name_of_type(tensor.data_type())));
    return {};
  }

  /// With those that refer to the function's own replaced, or dropped if it was not given them.
  static Attributes attributes_of(const proto::NodeProto& node, const Scope& scope) {
    Attributes attributes;
    for (const proto::AttributeProto& attribute : node.attribute()) {
      if (!attribute.has_ref_attr_name()) {
        attributes[attribute.name()] = &attribute;
      } else if (scope.given.contains(attribute.ref_attr_name())) {
        attributes[attribute.name()] = scope.given.at(attribute.ref_attr_name());
      }
    }
    return attributes;
  }

  std::optional<Attribute> attribute_of(const proto::AttributeProto& given) {
    using Kind = proto::AttributeProto;
    switch (given.type()) {
      case Kind::INT:
        return std::vector<int64_t>{given.i()};
      case Kind::INTS:
        return std::vector<int64_t>(given.ints().begin(), given.ints().end());
      case Kind::FLOAT:
        return std::vector<double>{given.f()};
      case Kind::FLOATS:
        return std::vector<double>(given.floats().begin(), given.floats().end());
      case Kind::STRING:
        return std::vector<std::string>{given.s()};
      case Kind::STRINGS:
        return std::vector<std::string>(given.strings().begin(), given.strings().end());
      case Kind::TENSOR:
        return tensor_of(given.t(), functions_.empty());
      default:
        return std::nullopt;
    }
  }

  void read_constant(const Node& node, const Attributes& attributes) {
    if (attributes.size() != 1 || node.outputs.size() != 1 || node.outputs[0] == kLeftOut) {
      reject("the Constant node {} must have one attribute and one output", excerpt(node.name));
    }
    const auto& [name, given] = *attributes.begin();
    const Attribute attribute = attribute_of(*given).value_or(std::vector<std::string>());
    const auto constant = [&](const auto& list) {
      const bool is_single = !attributes.begin()->first.ends_with('s') && list.size() == 1;
      return constant_value(tensor(list, is_single ? Shape() : Shape{list.size()}),
                            context_->options.device);
    };
    Value& value = context_->constants[node.outputs[0]];
    if (const auto* held = std::get_if<Value>(&attribute)) {
      value = *held;
    } else if (const auto* integers = std::get_if<std::vector<int64_t>>(&attribute)) {
      value = constant(*integers);
    } else if (const auto* floats = std::get_if<std::vector<double>>(&attribute)) {
      value = constant(std::vector<float>(floats->begin(), floats->end()));
    } else {
      refuse("a Constant with the attribute " + excerpt(name), node);
    }
  }

  static void add_copies(std::vector<Node>& nodes, const Node& parent,
                         const std::vector<int>& from) {
    for (size_t index = 0; index < std::min(from.size(), parent.outputs.size()); ++index) {
      nodes.push_back({find_op("Identity"),
                       0,
                       "Identity",
                       parent.name,
                       0,
                       {from[index]},
                       {parent.outputs[index]}});
    }
  }

  std::vector<Node> spell_out(const Function& function, const Node& call, Attributes given,
                              const Scope& caller) {
    for (const proto::AttributeProto& usual : function.defaults) {
      given.try_emplace(usual.name(), &usual);
    }
    Scope scope{nullptr, opsets_of(*function.body), std::move(given), caller.depth + 1};
    scope.opsets.insert(caller.opsets.begin(), caller.opsets.end());
    for (size_t index = 0; const std::string& name : function.body->input()) {
      scope.numbers[name] = index < call.inputs.size() ? call.inputs[index++] : kLeftOut;
    }
    std::vector<Node> nodes = read_nodes(function.body->node(), scope);
    add_copies(nodes, call, numbers_of(function.body->output(), scope));
    return nodes;
  }

  Graph graph_named(const std::string& name, const Node& node, const Attributes& attributes,
                    const Scope& outer) {
    if (!attributes.contains(name) || !attributes.at(name)->has_g()) {
      reject("the {} node {} lacks its {}", node.type, excerpt(node.name), name);
    }
    Scope scope = outer.inner();
    return read_graph(attributes.at(name)->g(), scope);
  }

  std::vector<Node> spell_out_if(const Node& node, const Attributes& attributes,
                                 const Scope& scope) {
    Graph taken = graph_named("then_branch", node, attributes, scope);
    Graph other = graph_named("else_branch", node, attributes, scope);
    if (node.inputs.size() != 1 || taken.outputs.size() != node.outputs.size() ||
        other.outputs.size() != node.outputs.size()) {
      reject("the If node {} must have one input, and as many outputs as each branch",
             excerpt(node.name));
    }
    add_copies(taken.nodes, node, taken.outputs);
    add_copies(other.nodes, node, other.outputs);
    std::vector<Node> nodes{
        {nullptr, taken.nodes.size() + 1, node.type, node.name, 0, node.inputs}};
    std::ranges::move(taken.nodes, std::back_inserter(nodes));
    nodes.push_back({nullptr, other.nodes.size()});
    std::ranges::move(other.nodes, std::back_inserter(nodes));
    return nodes;
  }

  void add_body(Node& node, const Attributes& attributes, const Scope& scope) {
    const int first_inner = value_count_;
    Graph body = graph_named("body", node, attributes, scope);
    std::set<int> read(body.outputs.begin(), body.outputs.end());
    for (const Node& inner : body.nodes) {
      read.insert(inner.inputs.begin(), inner.inputs.end());
      read.insert(inner.captured.begin(), inner.captured.end());
    }
    std::ranges::copy_if(read, std::back_inserter(node.captured), [&](int number) {
      return number != kLeftOut && number < first_inner && !context_->constants.contains(number);
    });
    body.inputs.insert(body.inputs.end(), node.captured.begin(), node.captured.end());
    node.body = std::make_shared<Runner>(std::move(body), context_);
  }

  void add_attributes(Node& node, const Attributes& attributes, const Scope& scope) {
    constexpr auto kTypeNames =
        std::to_array<std::string_view>({"to", "dtype", "output_dtype", "output_datatype"});
    const std::string known = fmt::format(" {} ", node.op->attributes);
    for (const auto& [name, given] : attributes) {
      const bool is_known = !name.empty() && name.find(' ') == std::string::npos &&
                            known.find(' ' + name + ' ') != std::string::npos;
      if (is_known && name == "body") {
        add_body(node, attributes, scope);
      } else if (std::optional<Attribute> attribute =
                     is_known ? attribute_of(*given) : std::nullopt) {
        node.attributes[name] = std::move(*attribute);
      } else {
        refuse(fmt::format("{} with the attribute {}", node.type, excerpt(name)), node);
      }
      if (std::ranges::count(kTypeNames, name) != 0 && given->i() != 0 &&
          !dtype_numbered(given->i())) {
        refuse(fmt::format("{} to the type {}", node.type, name_of_type(given->i())), node);
      }
    }
    const auto is_packed = [&](int number) {
      return context_->constants.contains(number) && context_->constants[number].unpacked_shape;
    };
    if (node.type != "DequantizeLinear" && std::ranges::any_of(node.inputs, is_packed)) {
      refuse(node.type + " of 4-bit integers", node);
    }
  }

  std::vector<Node> read_node(const proto::NodeProto& given, Node node, const Scope& scope) {
    const std::string domain = domain_of(given.domain());
    const Attributes attributes = attributes_of(given, scope);
    node.inputs = numbers_of(given.input(), scope);
    if (!functions_.empty()) {
      const auto function = functions_.find(
          {domain, given.op_type(), additions_to<frit_onnx::NodeAdditions>(given).overload()});
      if (function != functions_.end()) {
        return spell_out(function->second, node, attributes, scope);
      }
    }
    node.opset = scope.opsets.contains(domain) ? scope.opsets.at(domain) : 0;
    node.op = find_op(node.type);
    if (node.type == "If") {
      return spell_out_if(node, attributes, scope);
    }
    if (node.op == nullptr) {
      refuse("the op " + excerpt(node.type), node);
    } else if (node.opset < 1 || node.opset > (domain.empty() ? kNewestOpset : 1)) {
      refuse(fmt::format("{} of opset {}", node.type, node.opset), node);
    } else {
      add_attributes(node, attributes, scope);
    }
    return {std::move(node)};
  }

  std::vector<Node> read_nodes(const Nodes& given, Scope& scope) {
    node_count_ += given.size() + 1;
    if (node_count_ > kMostNodes || scope.depth > kDeepestNesting) {
      reject("with its functions spelled out, the model has over {} nodes, or nests over {} deep",
             kMostNodes, kDeepestNesting);
    }
    std::vector<std::pair<const proto::NodeProto*, Node>> declared;
    for (const proto::NodeProto& each : given) {
      const std::string domain = domain_of(each.domain());
      Node node{
          .type = (domain.empty() ? "" : domain + '.') + each.op_type(),
          .name = each.name().empty() && !each.output().empty() ? each.output(0) : each.name()};
      std::ranges::transform(each.output(), std::back_inserter(node.outputs),
                             [&](const std::string& name) { return declare(name, scope); });
      if (node.type == "Constant") {
        read_constant(node, attributes_of(each, scope));
      } else {
        declared.emplace_back(&each, std::move(node));
      }
    }
    std::vector<std::vector<Node>> blocks;
    blocks.reserve(declared.size());
    for (auto& [each, node] : declared) {
      blocks.push_back(read_node(*each, std::move(node), scope));
    }
    return in_order(std::move(blocks), source_.context);
  }

  Graph read_graph(const proto::GraphProto& given, Scope& scope) {
    for (const proto::TensorProto& tensor : given.initializer()) {
      if (const int number = declare(tensor.name(), scope); number != kLeftOut) {
        context_->constants[number] = tensor_of(tensor, scope.depth == 0 || functions_.empty());
      }
    }
    for (const proto::SparseTensorProto& tensor : given.sparse_initializer()) {
      declare(tensor.values().name(), scope);
      refusals_.push_back("the sparse tensor " + excerpt(tensor.values().name()));
    }
    Graph graph;
    for (const proto::ValueInfoProto& input : given.input()) {
      if (!scope.numbers.contains(input.name()) ||
          !context_->constants.contains(scope.numbers[input.name()])) {
        graph.inputs.push_back(declare(input.name(), scope));
      }
    }
    graph.nodes = read_nodes(given.node(), scope);
    for (const proto::ValueInfoProto& output : given.output()) {
      const proto::TypeProto::Tensor& type = output.type().tensor_type();
      Shape shape{0};
      std::ranges::transform(type.shape().dim(), std::back_inserter(shape), [](const auto& extent) {
        return std::max<int64_t>(extent.dim_value(), 0);
      });
      if (const std::optional<DType> dtype = dtype_numbered(type.elem_type());
          dtype && scope.depth > 0) {
        graph.empty_stacks[graph.outputs.size()] = zeros(shape, *dtype);
      }
      graph.outputs.push_back(number_of(output.name(), scope));
    }
    return graph;
  }

  Source source_;
  std::shared_ptr<Context> context_;
  /// By their domain, name and overload.
  std::map<std::array<std::string, 3>, Function> functions_;
  std::vector<std::string> refusals_;
  int value_count_ = 0;
  size_t node_count_ = 0;
};

/// So that the file's bytes are not all in memory beside the message.
class FileStream : public google::protobuf::io::CopyingInputStream {
 public:
  explicit FileStream(const InputFile& file) : file_(file) {}

  int Read(void* buffer, int size) override {
    const uint64_t count = std::min<uint64_t>(size, file_.size() - offset_);
    file_.read(std::exchange(offset_, offset_ + count), count, buffer);
    return static_cast<int>(count);
  }

 private:
  const InputFile& file_;
  uint64_t offset_ = 0;
};

Model read(Source source, uint64_t bytes, const std::function<bool(proto::ModelProto&)>& parse,
           const OnnxOptions& options) {
  runtime::checked_threads(source.context, options.threads.value_or(1));
  if (graph::is_mesh(options.device)) {
    fail("{}: a model runs on one device, and not on {}", source.context, options.device);
  }
  if (bytes > INT_MAX) {
    fail("{}: protobuf reads at most 2 GiB: save the model with external data", source.context);
  }
  const auto model = std::make_shared<proto::ModelProto>();
  if (!parse(*model)) {
    fail("{}: the file is truncated or damaged, or is no ONNX model", source.context);
  }
  source.model = model;
  return Reader(std::move(source), options).read();
}

}  // namespace

Model read_model(const std::string& path, const OnnxOptions& options) {
  constexpr int kBlockBytes = 1 << 18;
  const InputFile file("load_onnx", path);
  FileStream stream(file);
  google::protobuf::io::CopyingInputStreamAdaptor blocks(&stream, kBlockBytes);
  return read(
      {nullptr, path, file.context()}, file.size(),
      [&](auto& model) { return model.ParseFromZeroCopyStream(&blocks); }, options);
}

Model parse_model(std::string_view bytes, const OnnxOptions& options) {
  const auto parse = [&](auto& model) {
    return model.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
  };
  return read({.context = "load_onnx"}, bytes.size(), parse, options);
}

}  // namespace frit::api::onnx
