/// Trained models in ONNX's format. docs/onnx.md lists the ops and the limits.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "frit/tensor.h"

#pragma GCC visibility push(default)
namespace frit {

/// An input or an output, as the model declares it.
struct OnnxPort {
  /// A number, or the name of a size that may change, which may be empty.
  using Extent = std::variant<int64_t, std::string>;

  std::string name;
  DType dtype = DType::Float32;
  /// Absent if even the rank may change.
  std::optional<std::vector<Extent>> shape;
};

struct OnnxOptions {
  Device device = default_device();
  /// Overrides `set_num_threads`.
  std::optional<int> threads = std::nullopt;
};

/// Copies share their weights and kernels, and threads may run one at the same time.
class OnnxModel {
 public:
  using Tensors = std::map<std::string, Tensor>;

  /// From the bytes of a model that has no external data.
  static OnnxModel parse(std::string_view bytes, const OnnxOptions& options = {});

  const std::vector<OnnxPort>& inputs() const;
  const std::vector<OnnxPort>& outputs() const;
  const std::map<std::string, std::string>& metadata() const;

  /// Takes every input and gives every output, evaluated and on the model's device. The first run
  /// compiles, for all values of the sizes that may change.
  Tensors run(const Tensors& inputs) const;
  /// Runs the model, and describes the clusters and the buffer plan of each of its programs.
  std::string explain(const Tensors& inputs) const;

 private:
  friend OnnxModel load_onnx(const std::string& path, const OnnxOptions& options);
  struct State;
  explicit OnnxModel(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

/// Reads a model and its external data into memory. One error lists all that frit cannot run.
OnnxModel load_onnx(const std::string& path, const OnnxOptions& options = {});

}  // namespace frit
#pragma GCC visibility pop
