/// Stands in for this folder in a build that has no protobuf.

#include "frit/onnx.h"

namespace frit {
namespace {

[[noreturn]] void refuse() {
  throw Error("this build cannot read ONNX: run `make packages`, and build it again");
}

}  // namespace

// NOLINTBEGIN(readability-convert-member-functions-to-static)
OnnxModel load_onnx(const std::string& /*path*/, const OnnxOptions& /*options*/) { refuse(); }
OnnxModel OnnxModel::parse(std::string_view /*bytes*/, const OnnxOptions& /*options*/) { refuse(); }
const std::vector<OnnxPort>& OnnxModel::inputs() const { refuse(); }
const std::vector<OnnxPort>& OnnxModel::outputs() const { refuse(); }
const std::map<std::string, std::string>& OnnxModel::metadata() const { refuse(); }
OnnxModel::Tensors OnnxModel::run(const Tensors& /*inputs*/) const { refuse(); }
std::string OnnxModel::explain(const Tensors& /*inputs*/) const { refuse(); }
// NOLINTEND(readability-convert-member-functions-to-static)

}  // namespace frit
