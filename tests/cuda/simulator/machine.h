/// The simulated devices, with their memory and streams. Every entry point holds one lock.
#pragma once

#include <array>
#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "controls.h"
#include "fault.h"

namespace frit::simulator {

/// The host cannot use one as a pointer, and none is given out twice.
using Address = unsigned long long;
using Work = std::function<void()>;

struct Model {
  int capability = 0;
  int multiprocessors = 0;
  int most_shared_bytes = 0;
  int l2_bytes = 0;
};

class Device;

/// Work runs as late as it may: when something waits for it, or the queue is full.
struct Stream {
  struct Step {
    /// The steps of other streams that come first, as counts.
    std::vector<std::pair<Stream*, uint64_t>> after;
    Work work;
  };

  Device* device = nullptr;
  /// Whether it and the null stream wait for each other.
  bool is_blocking = true;
  std::deque<Step> steps = {};
  uint64_t finished = 0;
  /// While it is captured, its work goes here.
  std::optional<std::vector<Work>> graph = std::nullopt;
  bool is_invalidated = false;
  bool is_destroyed = false;

  uint64_t queued() const { return finished + steps.size(); }
};

/// A device, which is also its primary context.
class Device {
 public:
  explicit Device(const Model& model) : model_(model), streams_(1, Stream{this}) {}

  const Model& model() const { return model_; }
  /// The simulated time, which only kernels advance.
  double microseconds = 0;

  Stream& create_stream(bool is_blocking);
  /// The stream of this device that a handle names.
  Stream& stream(void* handle);
  void enqueue(Stream& stream, Work work);
  void wait_for(Stream& stream);
  void wait_for_all();
  /// Throws, and invalidates the captures, if there are any on this device.
  void require_no_capture(const char* text);
  /// The same for a call that the driver deems unsafe, unless this thread's mode is relaxed.
  void begin_unsafe_call();
  /// Throws what earlier work ran into.
  void check_health();

  /// Both take effect in the stream's order.
  Address allocate(size_t bytes, Stream& stream);
  void free(Address address, Stream& stream);
  /// These take effect at once.
  Address allocate_now(size_t bytes);
  void free_now(Address address);

  /// Where an address is in the host's memory, and the allocation that it is near, if there is one
  /// now.
  struct Place {
    std::byte* data = nullptr;
    std::span<std::byte> allocation = {};
  };
  Place place_of(Address address);
  /// Throws unless all the bytes lie in one allocation.
  std::byte* bytes_at(Address address, size_t bytes);

 private:
  struct Allocation {
    size_t bytes = 0;
    std::shared_ptr<std::byte> data = nullptr;
    bool is_freed = false;
  };

  Address reserve(size_t bytes);
  void fill(Address address, size_t bytes);
  void unreserve(Address address);
  void run_until(Stream& stream, uint64_t count);

  Model model_;
  /// The first is the null stream.
  std::deque<Stream> streams_;
  std::map<Address, Allocation> allocations_;
  int64_t allocated_bytes_ = 0;
  std::optional<Fault> fault_;
};

std::span<Device> devices();
Controls& controls();

/// The calling thread's context, which may be null.
Device*& current_context();
int& capture_mode();
/// Throws if there is none, or if earlier work on it has failed.
Device& current_device();

/// Calls `body` under the lock, and returns the code of the fault that it throws.
Code guarded(const Work& body);
/// An error's name, followed by what the calling thread's last fault was about.
const char* with_last_fault(const std::string& name);

/// The objects behind one kind of handle.
template <typename Object>
class Handles {
 public:
  static void* add(Object object) {
    auto made = std::make_unique<Object>(std::move(object));
    void* handle = made.get();
    objects()[handle] = std::move(made);
    return handle;
  }
  static Object& get(void* handle) {
    require(objects().contains(handle), Code::InvalidHandle, "a handle is null, stale or mistaken");
    return *objects()[handle];
  }
  static void remove(void* handle) {
    get(handle);
    objects().erase(handle);
  }

 private:
  static std::map<void*, std::unique_ptr<Object>>& objects() {
    static auto& objects = *new std::map<void*, std::unique_ptr<Object>>;
    return objects;
  }
};

}  // namespace frit::simulator
