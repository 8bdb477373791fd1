#include "runtime/cuda/context.h"

#include <pthread.h>

#include <atomic>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "graph/ir/fail.h"
#include "runtime/support/locks.h"

namespace frit::runtime::cuda {
namespace {

/// For each device, its context once that is open.
struct Contexts {
  std::mutex opening;
  std::vector<std::atomic<const Context*>> by_ordinal;
};

constinit std::atomic<Contexts*> started = nullptr;
constinit bool is_inherited = false;

using Releases = std::vector<std::function<void()>>;

/// Lock::Pool guards it.
Releases& releases_due(const Context& context) {
  static auto* const by_ordinal = new std::map<int, Releases>;
  return (*by_ordinal)[context.ordinal];
}

void require_own_driver() {
  if (is_inherited) {
    fail(
        "cuda: a forked child cannot use the GPU once its parent has: fork before the first use of "
        "CUDA, or start the child with exec or spawn");
  }
}

Contexts* start_driver() {
  check(driver().init(0), "find a GPU");
  int count = 0;
  check(driver().device_count(&count), "count the GPUs");
  pthread_atfork(nullptr, nullptr, [] { is_inherited = true; });
  return started = new Contexts{.by_ordinal = std::vector<std::atomic<const Context*>>(count)};
}

Contexts& contexts() {
  require_own_driver();
  static Contexts* const instance = start_driver();
  return *instance;
}

int attribute_of(int device, int name) {
  int value = 0;
  check(driver().device_attribute(&value, name, device), "query a GPU");
  return value;
}

schedule::Gpu describe(int device) {
  const auto attribute = std::bind_front(attribute_of, device);
  return {.architecture = 10 * attribute(abi::kMajorCapability) + attribute(abi::kMinorCapability),
          .multiprocessors = attribute(abi::kMultiprocessors),
          .threads_per_multiprocessor = attribute(abi::kResidentThreads),
          .shared_bytes = attribute(abi::kMostSharedBytes),
          .l2_bytes = attribute(abi::kL2Bytes)};
}

/// The device's default pool gives its memory back at each synchronization, and is not frit's to
/// change.
abi::Handle create_pool(int ordinal) {
  const abi::PoolProperties properties{.allocation_type = abi::kPinnedAllocation,
                                       .location_type = abi::kDeviceLocation,
                                       .location_id = ordinal};
  abi::Handle pool = nullptr;
  uint64_t keep_all = UINT64_MAX;
  check(driver().create_pool(&pool, &properties), "create a memory pool");
  check(driver().set_pool_attribute(pool, abi::kReleaseThreshold, &keep_all), "set up a pool");
  return pool;
}

Context open_context(int ordinal) {
  int device = 0;
  check(driver().device(&device, ordinal), "open a GPU");
  Context context{.ordinal = ordinal, .gpu = describe(device)};
  check(driver().retain_primary_context(&context.handle, device), "create a context");
  const CurrentContext current(context);
  context.pool = attribute_of(device, abi::kHasPools) != 0 ? create_pool(ordinal) : nullptr;
  return context;
}

}  // namespace

int count_devices() { return static_cast<int>(contexts().by_ordinal.size()); }

const Context& context_of(int ordinal) {
  Contexts& all = contexts();
  if (ordinal < 0 || ordinal >= std::ssize(all.by_ordinal)) {
    fail("cuda: there is no {}: the driver sees {} GPUs, numbered from 0", Device::cuda(ordinal),
         all.by_ordinal.size());
  }
  std::atomic<const Context*>& context = all.by_ordinal[ordinal];
  if (context == nullptr) {
    const std::scoped_lock lock(all.opening);
    if (context == nullptr) {
      context = new Context(open_context(ordinal));
    }
  }
  return *context;
}

std::vector<const Context*> open_contexts() {
  std::vector<const Context*> open;
  if (const Contexts* all = started; all != nullptr && !is_inherited) {
    open.assign(all->by_ordinal.begin(), all->by_ordinal.end());
    std::erase(open, nullptr);
  }
  return open;
}

CurrentContext::CurrentContext(const Context& context) {
  require_own_driver();
  check(driver().current_context(&outer_), "read the current context");
  if (outer_ != context.handle) {
    check(driver().set_current_context(context.handle), "make a context current");
    has_switched_ = true;
  }
  driver().exchange_capture_mode(&capture_mode_);
}

CurrentContext::~CurrentContext() {
  driver().exchange_capture_mode(&capture_mode_);
  if (has_switched_) {
    driver().set_current_context(outer_);
  }
}

void check(abi::Status status, std::string_view doing) {
  if (status == 0) {
    return;
  }
  const char* name = nullptr;
  driver().error_name(status, &name);
  fail("cuda: cannot {}: the driver reports {} ({})", doing, name == nullptr ? "an error" : name,
       status);
}

void synchronize(const Context& context) {
  const CurrentContext current(context);
  auto lock = acquire(Lock::Pool);
  const Releases due = std::exchange(releases_due(context), {});
  lock.unlock();
  check(driver().synchronize_context(), "finish the queued kernels");
  for (const std::function<void()>& release : due) {
    release();
  }
}

bool is_capturing(const Context& context, abi::Handle stream) {
  const CurrentContext current(context);
  int status = abi::kNotCapturing;
  const abi::Status answer = driver().capture_status(stream, &status);
  // The default stream waits for a blocking one, and so is part of its capture.
  check(answer == abi::kImplicitCapture ? 0 : answer, "use a stream");
  return answer != 0 || status != abi::kNotCapturing;
}

void keep_for_graphs(std::shared_ptr<const void> used) {
  const auto lock = acquire(Lock::Pool);
  static auto* const kept = new std::set<std::shared_ptr<const void>, std::owner_less<>>;
  kept->insert(std::move(used));
}

void clean_up(const Context& context, const std::function<void()>& release) noexcept {
  try {
    const CurrentContext current(context);
    release();
  } catch (const Error&) {
    return;
  }
}

void release_later(const Context& context, std::function<void()> release) noexcept {
  const auto lock = acquire(Lock::Pool);
  releases_due(context).push_back(std::move(release));
}

bool has_releases_due(const Context& context) {
  const auto lock = acquire(Lock::Pool);
  return !releases_due(context).empty();
}

}  // namespace frit::runtime::cuda
