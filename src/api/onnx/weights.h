/// The tensors that a model holds, in its own file or beside it.
#pragma once

#include <onnx.pb.h>

#include <filesystem>
#include <memory>

#include "api/onnx/graph.h"

namespace frit::api::onnx {

namespace proto = ::onnx;

struct Source {
  /// The tensors keep it alive, and read its memory.
  std::shared_ptr<const proto::ModelProto> model;
  /// Empty for a model that is not from a file.
  std::filesystem::path path;
  /// As errors begin.
  std::string context;
};

/// Such as "FLOAT8E5M2".
std::string name_of_type(int64_t number);
bool has_four_bits(int64_t number);

/// For a dtype that frit has, or one of four bits. `is_in_model` says whether `source` holds it.
Value read_tensor(const proto::TensorProto& tensor, bool is_in_model, const Source& source,
                  Device device);
/// With what is known of a tensor in the host's memory.
Value constant_value(const Tensor& x, Device device);

}  // namespace frit::api::onnx
