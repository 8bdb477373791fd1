#include "frit/tensor.h"

#include "api/tensor/access.h"
#include "api/tensor/handle.h"
#include "graph/ir/fail.h"
#include "graph/ir/shape.h"
#include "runtime/eager/eval.h"

namespace frit {
namespace {

const graph::Buffer& buffer_of(const Tensor& tensor, std::string_view reader) {
  graph::Node* node = &api::peek(tensor);
  runtime::evaluate({&node, 1}, reader);
  return *node->buffer();
}

const graph::Buffer& memory_of(const Tensor& tensor, std::string_view reader) {
  if (tensor.device().kind == DeviceKind::Mesh) {
    fail(
        "{}: a tensor on {} is not in one place: take a part with shard_of, or all with to(device)",
        reader, tensor.device());
  }
  return buffer_of(tensor, reader);
}

}  // namespace

Tensor::Tensor(const Tensor& other)
    : node_(graph::NodeRef::share(detail::TensorAccess::node(other)).release()) {}

void Tensor::release() noexcept { graph::NodeRef::adopt(detail::TensorAccess::node(*this)); }

DType Tensor::dtype() const { return api::peek(*this).dtype; }

Device Tensor::device() const { return api::peek(*this).device; }

const Shape& Tensor::shape() const { return api::peek(*this).shape; }

Dim Tensor::size(int axis) const { return shape()[graph::normalize_axis("size", axis, shape())]; }

bool Tensor::is_evaluated() const { return api::peek(*this).buffer() != nullptr; }

const void* Tensor::raw_data() const { return memory_of(*this, "raw_data").data; }

const Strides& Tensor::strides() const { return memory_of(*this, "strides").strides; }

size_t Tensor::prepare_read(DType dtype, const char* reader) const {
  api::peek(*this).rethrow_failure();
  if (dtype != this->dtype()) {
    fail("{}: cannot read a tensor of {} as {}: ask for its own type, or convert it with to(dtype)",
         reader, this->dtype(), dtype);
  }
  buffer_of(*this, reader);
  return numel().value();
}

void Tensor::read(void* destination, DType dtype, int64_t count, const char* reader) const {
  if (numel() != count) {
    fail("{}: a tensor of shape {} has {} elements, not {}: index it, or use to_vector", reader,
         shape(), numel(), count);
  }
  prepare_read(dtype, reader);
  api::copy_out(*this, static_cast<std::byte*>(destination));
}

}  // namespace frit
