/// Devices, and tensors that are created on a given one.

#include "frit/device.h"

#include "api/tensor/handle.h"
#include "frit/ops/creation.h"
#include "frit/ops/random.h"
#include "graph/ir/fail.h"
#include "graph/sharding/members.h"
#include "runtime/cuda/context.h"
#include "runtime/support/settings.h"

namespace frit {

Device default_device() { return runtime::default_device(); }

void set_default_device(Device device) {
  if (graph::is_mesh(device)) {
    fail("set_default_device: {} cannot be the default: use shard or replicate", device);
  }
  runtime::set_default_device(device);
}

int cuda_device_count() {
  try {
    return runtime::cuda::count_devices();
  } catch (const Error&) {
    return 0;
  }
}

void synchronize(Device device) {
  for (const Device member : graph::members_of(device).devices) {
    if (member.kind == DeviceKind::Cuda) {
      runtime::cuda::synchronize(runtime::cuda::context_of(member.ordinal));
    }
  }
}

Tensor zeros(const Shape& shape, DType dtype, Device device) {
  return api::created_on(device, zeros(shape, dtype));
}

Tensor ones(const Shape& shape, DType dtype, Device device) {
  return api::created_on(device, ones(shape, dtype));
}

Tensor full(const Shape& shape, const Scalar& value, DType dtype, Device device) {
  return api::created_on(device, full(shape, value, dtype));
}

Tensor rand(const Shape& shape, DType dtype, Device device) {
  return api::created_on(device, rand(shape, dtype));
}

Tensor randn(const Shape& shape, DType dtype, Device device) {
  return api::created_on(device, randn(shape, dtype));
}

}  // namespace frit
