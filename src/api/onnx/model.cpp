#include <algorithm>

#include "api/io/file.h"
#include "api/onnx/runner.h"
#include "api/tensor/handle.h"
#include "api/transforms/gradient.h"
#include "frit/onnx.h"

namespace frit {
namespace {

std::string describe(const OnnxPort::Extent& extent) {
  const auto* name = std::get_if<std::string>(&extent);
  return name == nullptr ? std::to_string(std::get<int64_t>(extent))
         : name->empty() ? "?"
                         : api::excerpt(*name);
}

void check_input(const OnnxPort& port, const Tensor& x) {
  if (api::peek(x).is_traced() || api::is_recorded(x)) {
    fail("the input {} is being traced or differentiated, which an ONNX model cannot follow",
         api::excerpt(port.name));
  }
  if (x.dtype() != port.dtype) {
    fail("the input {} must be {}, and is {}", api::excerpt(port.name), port.dtype, x.dtype());
  }
  const auto suits = [](const OnnxPort::Extent& declared, const Dim& extent) {
    return !std::holds_alternative<int64_t>(declared) || std::get<int64_t>(declared) == extent;
  };
  if (port.shape && !std::ranges::equal(*port.shape, x.shape(), suits)) {
    std::vector<std::string> extents;
    std::ranges::transform(*port.shape, std::back_inserter(extents), describe);
    fail("the input {} must have the shape [{}], and has {}", api::excerpt(port.name),
         fmt::join(extents, ", "), x.shape());
  }
}

}  // namespace

struct OnnxModel::State {
  explicit State(api::onnx::Model read)
      : model(std::move(read)), runner(std::move(model.graph), model.context, model.inputs) {}

  [[noreturn]] void refuse_input(std::string_view complaint, const std::string& name) const {
    std::vector<std::string> names;
    std::ranges::transform(model.inputs, std::back_inserter(names),
                           [](const OnnxPort& port) { return api::excerpt(port.name); });
    fail("the input {} is {}: the model takes {}", api::excerpt(name), complaint,
         fmt::join(names, ", "));
  }

  Tensors run(const Tensors& inputs, std::string* explanation) const {
    for (const auto& [name, x] : inputs) {
      if (std::ranges::count(model.inputs, name, &OnnxPort::name) == 0) {
        refuse_input("unknown", name);
      }
    }
    api::onnx::Values values;
    for (const OnnxPort& port : model.inputs) {
      if (!inputs.contains(port.name)) {
        refuse_input("missing", port.name);
      }
      check_input(port, values.emplace_back(inputs.at(port.name)).tensor);
    }
    Tensors outputs;
    for (auto port = model.outputs.begin();
         const api::onnx::Value& value : runner.run(std::move(values), explanation)) {
      if (!value.tensor.defined()) {
        fail("the output {} is not a tensor", api::excerpt(port->name));
      }
      eval(outputs[port++->name] = value.tensor.to(model.context->options.device));
    }
    return outputs;
  }

  api::onnx::Model model;
  api::onnx::Runner runner;
};

OnnxModel load_onnx(const std::string& path, const OnnxOptions& options) {
  return OnnxModel(std::make_shared<OnnxModel::State>(api::onnx::read_model(path, options)));
}

OnnxModel OnnxModel::parse(std::string_view bytes, const OnnxOptions& options) {
  return OnnxModel(std::make_shared<State>(api::onnx::parse_model(bytes, options)));
}

const std::vector<OnnxPort>& OnnxModel::inputs() const { return state_->model.inputs; }

const std::vector<OnnxPort>& OnnxModel::outputs() const { return state_->model.outputs; }

const std::map<std::string, std::string>& OnnxModel::metadata() const {
  return state_->model.metadata;
}

OnnxModel::Tensors OnnxModel::run(const Tensors& inputs) const {
  return state_->run(inputs, nullptr);
}

std::string OnnxModel::explain(const Tensors& inputs) const {
  std::string text;
  state_->run(inputs, &text);
  return text;
}

}  // namespace frit
