/// The driver's entry points.

#include "driver.h"

#include <unistd.h>

#include <cstring>

#include "module.h"

using namespace frit::simulator;

namespace {

struct Pool {
  Device* device = nullptr;
};

struct Event {
  Device* device = nullptr;
  std::shared_ptr<std::optional<double>> time = nullptr;
};

pid_t initialized_by = 0;

Device& device_at(int ordinal) {
  require(ordinal >= 0 && ordinal < std::ssize(devices()), Code::InvalidDevice, "no such device");
  return devices()[ordinal];
}

Device& device_of(Handle context) {
  for (Device& device : devices()) {
    if (&device == context) {
      return device;
    }
  }
  throw Fault{Code::InvalidContext, "no such context"};
}

Status enqueue(Handle stream, const std::function<void(Device&)>& work) {
  return call([&] {
    Device& device = current_device();
    device.enqueue(device.stream(stream), [work, &device] { work(device); });
  });
}

}  // namespace

Status frit::simulator::call(const Work& body) {
  return static_cast<Status>(guarded([&] {
    require(initialized_by == getpid(), Code::NotInitialized,
            "cuInit was not called, or was called before a fork");
    body();
  }));
}

Status cuInit(unsigned flags) {
  guarded([] { initialized_by = initialized_by == 0 ? getpid() : initialized_by; });
  return call([&] { require(flags == 0, Code::InvalidValue, "cuInit takes no flags"); });
}

Status cuDriverGetVersion(int* version) {
  *version = 13000;
  return 0;
}

Status cuGetErrorName(Status status, const char** name) {
  static const std::map<Code, std::string> names{
      {Code::InvalidValue, "INVALID_VALUE"},
      {Code::OutOfMemory, "OUT_OF_MEMORY"},
      {Code::NotInitialized, "NOT_INITIALIZED"},
      {Code::InvalidDevice, "INVALID_DEVICE"},
      {Code::InvalidImage, "INVALID_IMAGE"},
      {Code::InvalidContext, "INVALID_CONTEXT"},
      {Code::NoBinaryForGpu, "NO_BINARY_FOR_GPU"},
      {Code::InvalidHandle, "INVALID_HANDLE"},
      {Code::NotFound, "NOT_FOUND"},
      {Code::NotReady, "NOT_READY"},
      {Code::IllegalAddress, "ILLEGAL_ADDRESS"},
      {Code::MisalignedAddress, "MISALIGNED_ADDRESS"},
      {Code::LaunchFailed, "LAUNCH_FAILED"},
      {Code::Assert, "ASSERT"},
      {Code::NotSupported, "NOT_SUPPORTED"},
      {Code::CaptureUnsupported, "STREAM_CAPTURE_UNSUPPORTED"},
      {Code::CaptureInvalidated, "STREAM_CAPTURE_INVALIDATED"}};
  const auto found = names.find(static_cast<Code>(status));
  *name = found == names.end() ? nullptr : with_last_fault("CUDA_ERROR_" + found->second);
  return static_cast<Status>(*name == nullptr ? Code::InvalidValue : Code::Success);
}

Status cuDeviceGetCount(int* count) {
  return call([&] { *count = devices().size(); });
}

Status cuDeviceGet(int* device, int ordinal) {
  return call([&] { *device = &device_at(ordinal) - devices().data(); });
}

Status cuDeviceGetAttribute(int* value, int attribute, int device) {
  return call([&] {
    const Model& model = device_at(device).model();
    const std::map<int, int> values{{kMultiprocessors, model.multiprocessors},
                                    {kL2Bytes, model.l2_bytes},
                                    {kResidentThreads, 2048},
                                    {kHasPools, controls().has_pools},
                                    {kMajorCapability, model.capability / 10},
                                    {kMinorCapability, model.capability % 10},
                                    {kMostSharedBytes, model.most_shared_bytes}};
    require(values.contains(attribute), Code::InvalidValue, "the attribute is not simulated");
    *value = values.at(attribute);
  });
}

Status cuDevicePrimaryCtxRetain(Handle* context, int device) {
  return call([&] { *context = &device_at(device); });
}

Status cuCtxGetCurrent(Handle* context) {
  return call([&] { *context = current_context(); });
}

Status cuCtxSetCurrent(Handle context) {
  return call([&] { current_context() = context == nullptr ? nullptr : &device_of(context); });
}

Status cuCtxSynchronize() {
  return call([] { current_device().wait_for_all(); });
}

Status cuStreamCreate(Handle* stream, unsigned flags) {
  return call([&] { *stream = &current_device().create_stream(flags == 0); });
}

/// Its queued work goes on.
Status cuStreamDestroy_v2(Handle stream) {
  return call([&] { current_device().stream(stream).is_destroyed = true; });
}

Status cuStreamSynchronize(Handle stream) {
  return call([&] { current_device().wait_for(current_device().stream(stream)); });
}

Status cuStreamIsCapturing(Handle stream, int* status) {
  return call([&] { *status = current_device().stream(stream).graph ? 1 : kNotCapturing; });
}

Status cuThreadExchangeStreamCaptureMode(int* mode) {
  std::swap(*mode, capture_mode());
  return 0;
}

Status cuMemPoolCreate(Handle* pool, const PoolProperties* properties) {
  return call([&] {
    require(controls().has_pools, Code::NotSupported, "the device has no pools");
    require(properties->allocation_type == kPinnedAllocation &&
                properties->location_type == kDeviceLocation,
            Code::InvalidValue, "a pool is not of pinned memory on a device");
    *pool = Handles<Pool>::add({&device_at(properties->location_id)});
  });
}

Status cuMemPoolSetAttribute(Handle pool, int attribute, void* value) {
  return call([&] {
    Handles<Pool>::get(pool);
    require(attribute == kReleaseThreshold && value != nullptr, Code::InvalidValue,
            "the attribute is not simulated");
  });
}

Status cuMemPoolTrimTo(Handle pool, size_t /*bytes*/) {
  return call([&] { Handles<Pool>::get(pool); });
}

Status cuMemAllocFromPoolAsync(Address* address, size_t bytes, Handle pool, Handle stream) {
  return call([&] {
    Device& device = current_device();
    require(Handles<Pool>::get(pool).device == &device, Code::InvalidValue,
            "the pool is another device's");
    *address = device.allocate(bytes, device.stream(stream));
  });
}

Status cuMemFreeAsync(Address address, Handle stream) {
  return call([&] { current_device().free(address, current_device().stream(stream)); });
}

Status cuMemAlloc_v2(Address* address, size_t bytes) {
  return call([&] { *address = current_device().allocate_now(bytes); });
}

/// The driver does not promise to wait for the queued work.
Status cuMemFree_v2(Address address) {
  return call([&] { current_device().free_now(address); });
}

Status cuMemsetD8Async(Address address, unsigned char value, size_t bytes, Handle stream) {
  return enqueue(
      stream, [=](Device& device) { std::memset(device.bytes_at(address, bytes), value, bytes); });
}

/// It returns when it has read the source, and the bytes may arrive later.
Status cuMemcpyHtoD_v2(Address target, const void* source, size_t bytes) {
  const auto staged = std::make_shared<std::string>(static_cast<const char*>(source), bytes);
  return enqueue(nullptr, [=](Device& device) {
    std::memcpy(device.bytes_at(target, bytes), staged->data(), bytes);
  });
}

Status cuMemcpyDtoHAsync_v2(void* target, Address source, size_t bytes, Handle stream) {
  return enqueue(
      stream, [=](Device& device) { std::memcpy(target, device.bytes_at(source, bytes), bytes); });
}

Status cuMemcpyDtoDAsync_v2(Address target, Address source, size_t bytes, Handle stream) {
  return enqueue(stream, [=](Device& device) {
    require(target + bytes <= source || source + bytes <= target, Code::IllegalAddress,
            "a copy overlaps its source");
    std::memcpy(device.bytes_at(target, bytes), device.bytes_at(source, bytes), bytes);
  });
}

Status cuMemcpyPeer(Address target, Handle target_context, Address source, Handle source_context,
                    size_t bytes) {
  return call([&] {
    Device& to = device_of(target_context);
    Device& from = device_of(source_context);
    to.wait_for_all();
    from.wait_for_all();
    std::memcpy(to.bytes_at(target, bytes), from.bytes_at(source, bytes), bytes);
  });
}

Status cuModuleLoadData(Handle* module, const void* image) {
  return call(
      [&] { *module = Handles<Module>::add(load_module(static_cast<const char*>(image))); });
}

Status cuModuleUnload(Handle module) {
  return call([&] {
    current_device().require_no_capture("a kernel is unloaded during a capture");
    require(Handles<Module>::get(module).device == &current_device(), Code::InvalidContext,
            "the module is another context's");
    Handles<Module>::remove(module);
  });
}

/// A module has one function, and so the two share a handle.
Status cuModuleGetFunction(Handle* function, Handle module, const char* name) {
  return call([&] {
    require(Handles<Module>::get(module).signature.name == name, Code::NotFound, name);
    *function = module;
  });
}

Status cuFuncSetAttribute(Handle function, int attribute, int value) {
  return call([&] {
    Module& module = Handles<Module>::get(function);
    require(attribute == kDynamicSharedBytes, Code::InvalidValue, "the attribute is not simulated");
    require(value >= 0 && value <= module.device->model().most_shared_bytes, Code::InvalidValue,
            "the device has less shared memory");
    module.most_shared_bytes = value;
  });
}

Status cuLaunchKernel(Handle function, unsigned blocks, unsigned grid_y, unsigned grid_z,
                      unsigned threads, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                      Handle stream, void** parameters, void** extra) {
  return call([&] {
    require(grid_y == 1 && grid_z == 1 && block_y == 1 && block_z == 1 && extra == nullptr,
            Code::InvalidValue, "only launches of one dimension are simulated");
    ++controls().kernel_launches;
    launch(Handles<Module>::get(function),
           {.blocks = blocks, .threads = threads, .shared_bytes = shared_bytes}, parameters,
           current_device().stream(stream));
  });
}

Status cuEventCreate(Handle* event, unsigned flags) {
  return call([&] {
    require(flags == kTimedEvent, Code::InvalidValue, "only timed events are simulated");
    *event = Handles<Event>::add({&current_device()});
  });
}

Status cuEventDestroy_v2(Handle event) {
  return call([&] { Handles<Event>::remove(event); });
}

Status cuEventRecord(Handle handle, Handle stream) {
  return call([&] {
    Device& device = current_device();
    Event& event = Handles<Event>::get(handle);
    require(event.device == &device, Code::InvalidHandle, "the event is another context's");
    event.time = std::make_shared<std::optional<double>>();
    device.enqueue(device.stream(stream),
                   [time = event.time, &device] { *time = device.microseconds; });
  });
}

Status cuEventElapsedTime(float* milliseconds, Handle start, Handle end) {
  return call([&] {
    const auto time_of = [](Handle event) {
      const auto& time = Handles<Event>::get(event).time;
      require(time != nullptr, Code::InvalidHandle, "an event was never recorded");
      require(time->has_value(), Code::NotReady, "nothing has waited for an event");
      return **time;
    };
    *milliseconds = static_cast<float>((time_of(end) - time_of(start)) / 1000);
  });
}
