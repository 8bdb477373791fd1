#include "machine.h"

#include <cstdlib>
#include <cstring>
#include <mutex>

#include "grid.h"
#include "runtime/cuda/abi.h"

extern "C" [[gnu::visibility("default")]] frit::simulator::Controls* frit_simulator_controls() {
  static auto* const instance = new frit::simulator::Controls;
  return instance;
}

namespace frit::simulator {
namespace {

constexpr Model kH100{90, 132, kSharedMemoryBytes, 50 << 20};
/// So small that small tensors give each block several tiles, and rows outgrow shared memory.
constexpr Model kTinyAmpere{80, 2, 48 << 10, 1 << 20};

constexpr size_t kAlignment = 256;
constexpr size_t kMostQueuedSteps = 4096;
/// Filling more of a new allocation with NaN would take most of a test's time.
constexpr size_t kMostPoisonedBytes = 4 << 20;

/// A kernel's pointer may lie this far outside its allocation, as that of a padded operand does.
constexpr Address kMargin = Address{1} << 32;

/// Above what the host can map.
Address fresh_address(size_t bytes) {
  static Address next = Address{1} << 54;
  return std::exchange(next, next + (bytes / kMargin + 3) * kMargin);
}

thread_local std::string last_fault;

}  // namespace

Stream& Device::create_stream(bool is_blocking) {
  return streams_.emplace_back(Stream{this, is_blocking});
}

Stream& Device::stream(void* handle) {
  for (Stream& stream : streams_) {
    if (handle == nullptr || (handle == &stream && !stream.is_destroyed)) {
      return stream;
    }
  }
  throw Fault{Code::InvalidHandle, "the stream is not one of the current context"};
}

void Device::enqueue(Stream& stream, Work work) {
  if (stream.graph) {
    stream.graph->push_back(std::move(work));
    return;
  }
  Stream::Step step{.work = std::move(work)};
  const Stream* null = &streams_.front();
  for (Stream& other : streams_) {
    if (stream.is_blocking && other.is_blocking && (&stream == null) != (&other == null)) {
      step.after.emplace_back(&other, other.queued());
    }
  }
  stream.steps.push_back(std::move(step));
  if (stream.steps.size() > kMostQueuedSteps) {
    run_until(stream, stream.queued() - kMostQueuedSteps / 2);
  }
}

void Device::run_until(Stream& stream, uint64_t count) {
  while (stream.finished < count) {
    for (const auto& [other, needed] : stream.steps.front().after) {
      run_until(*other, needed);
    }
    try {
      stream.steps.front().work();
    } catch (const Fault& fault) {
      fault_ = fault_.value_or(fault);
    }
    stream.steps.pop_front();
    ++stream.finished;
  }
}

void Device::wait_for(Stream& stream) {
  ++controls().waits;
  if (stream.graph) {
    require_no_capture("a captured stream is waited for");
  }
  begin_unsafe_call();
  enqueue(stream, [] {});
  run_until(stream, stream.queued());
  check_health();
}

void Device::wait_for_all() {
  ++controls().waits;
  require_no_capture("the device is waited for during a capture");
  for (Stream& stream : streams_) {
    run_until(stream, stream.queued());
  }
  check_health();
}

void Device::require_no_capture(const char* text) {
  for (Stream& stream : streams_) {
    stream.is_invalidated = stream.graph.has_value();
    require(!stream.graph, Code::CaptureUnsupported, text);
  }
}

void Device::begin_unsafe_call() {
  if (capture_mode() != runtime::cuda::abi::kRelaxedCapture) {
    require_no_capture("a call is unsafe during a capture");
  }
}

void Device::check_health() {
  if (fault_) {
    throw Fault(controls().forgives_faults ? *std::exchange(fault_, std::nullopt) : *fault_);
  }
}

Address Device::reserve(size_t bytes) {
  require(bytes != 0, Code::InvalidValue, "an allocation is empty");
  const int64_t left = controls().memory_bytes - allocated_bytes_;
  require(std::cmp_less_equal(bytes, left), Code::OutOfMemory, "the device is full");
  allocated_bytes_ += bytes;
  controls().allocated_bytes += bytes;
  const Address address = fresh_address(bytes);
  allocations_[address] = {bytes};
  return address;
}

void Device::fill(Address address, size_t bytes) {
  void* data = nullptr;
  require(posix_memalign(&data, kAlignment, bytes) == 0, Code::LaunchFailed, "the host is full");
  std::memset(data, 0xff, std::min(bytes, kMostPoisonedBytes));
  allocations_[address].bytes = bytes;
  allocations_[address].data = {static_cast<std::byte*>(data), std::free};
}

void Device::unreserve(Address address) {
  const auto found = allocations_.find(address);
  require(found != allocations_.end() && !std::exchange(found->second.is_freed, true),
          Code::InvalidValue, "what is freed is not an allocation of this device");
  allocated_bytes_ -= found->second.bytes;
  controls().allocated_bytes -= found->second.bytes;
}

Address Device::allocate(size_t bytes, Stream& stream) {
  const Address address = reserve(bytes);
  enqueue(stream, [this, address, bytes] { fill(address, bytes); });
  return address;
}

void Device::free(Address address, Stream& stream) {
  unreserve(address);
  enqueue(stream, [this, address] {
    require(allocations_[address].data != nullptr, Code::IllegalAddress,
            "memory is freed on a stream that has not waited for its allocation");
    allocations_.erase(address);
  });
}

Address Device::allocate_now(size_t bytes) {
  begin_unsafe_call();
  const Address address = reserve(bytes);
  fill(address, bytes);
  return address;
}

void Device::free_now(Address address) {
  require_no_capture("memory is freed during a capture");
  unreserve(address);
  allocations_.erase(address);
}

Device::Place Device::place_of(Address address) {
  const auto next = allocations_.upper_bound(address + kMargin);
  if (next == allocations_.begin()) {
    return {};
  }
  const auto& [start, allocation] = *std::prev(next);
  if (allocation.data == nullptr || address > start + allocation.bytes + kMargin) {
    return {};
  }
  return {allocation.data.get() + static_cast<int64_t>(address - start),
          {allocation.data.get(), allocation.bytes}};
}

std::byte* Device::bytes_at(Address address, size_t bytes) {
  const auto [data, allocation] = place_of(address);
  require(data != nullptr, Code::IllegalAddress,
          "memory is freed, not yet allocated, the host's or another device's");
  require(data >= allocation.data() && data - allocation.data() + bytes <= allocation.size(),
          Code::IllegalAddress, "a copy, a fill or a matrix runs out of bounds");
  return data;
}

std::span<Device> devices() {
  static auto& devices = *new std::array<Device, 2>{Device(kH100), Device(kTinyAmpere)};
  return devices;
}

Controls& controls() { return *frit_simulator_controls(); }

Device*& current_context() {
  thread_local Device* context = nullptr;
  return context;
}

int& capture_mode() {
  thread_local int mode = 0;
  return mode;
}

Device& current_device() {
  require(current_context() != nullptr, Code::InvalidContext, "no context is current");
  current_context()->check_health();
  return *current_context();
}

Code guarded(const Work& body) {
  static auto& mutex = *new std::mutex;
  const std::scoped_lock lock(mutex);
  try {
    body();
  } catch (const Fault& fault) {
    last_fault = fault.text;
    return fault.code;
  }
  return Code::Success;
}

const char* with_last_fault(const std::string& name) {
  thread_local std::string text;
  text = name + " (simulated: " + last_fault + ")";
  return text.c_str();
}

}  // namespace frit::simulator
