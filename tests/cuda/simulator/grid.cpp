#include "grid.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <functional>
#include <numeric>
#include <optional>
#include <utility>

#include "banks.h"
#include "fault.h"
#include "fiber.h"
#include "floats.h"
#include "hooks.h"
#include "races.h"
#include "tensor_cores.h"

extern "C" {
unsigned simulator_thread = 0;
unsigned simulator_block = 0;
alignas(16)
    [[gnu::visibility("default")]] std::byte shared_memory[frit::simulator::kSharedMemoryBytes];
}

namespace frit::simulator {
namespace {

using std::to_string;

enum class Order : uint8_t {
  Ascending,
  Descending,
  /// Shuffled, and a thread gives way before each store, so an update that is not atomic is lost.
  Interleaved,
};

enum class Access : uint8_t { Load, Store, Atomic };

std::vector<unsigned> in_order(unsigned count, Order order, uint64_t seed) {
  std::vector<unsigned> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  if (order == Order::Descending) {
    std::ranges::reverse(numbers);
  }
  for (unsigned left = count; order == Order::Interleaved && left > 1; --left) {
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    std::swap(numbers[left - 1], numbers[(seed >> 32) % left]);
  }
  return numbers;
}

/// Threads that wait for each other at one place in the source.
struct Meeting {
  uintptr_t site = 0;
  std::vector<unsigned> waiting;
};

struct Thread {
  Fiber* fiber = nullptr;
  /// Its asynchronous copies that are under way: where to, and what.
  std::vector<std::pair<std::byte*, std::array<std::byte, 16>>> copies;
};

/// A store to shared memory is announced before it happens, and judged afterwards.
struct OpenStore {
  size_t offset = 0;
  size_t bytes = 0;
  std::array<std::byte, 16> before{};
};

class Run;
Run* running = nullptr;

class Run {
 public:
  explicit Run(const Grid& grid)
      : grid_(grid),
        order_(static_cast<Order>(grid.seed % 3)),
        thread_order_(in_order(grid.threads, order_, grid.seed)),
        threads_(grid.threads),
        registers_(grid.threads),
        shuffles_((grid.threads + kWarpThreads - 1) / kWarpThreads),
        races_(grid.shared_bytes) {}

  int64_t run_blocks() {
    running = this;
    for (const unsigned block : in_order(grid_.blocks, order_, grid_.seed + 1)) {
      simulator_block = block;
      run_block();
      conflicts_ += banks_.take_conflicts();
    }
    return conflicts_;
  }

  void barrier(uintptr_t site) {
    if (arrive(barrier_, site, grid_.threads, "barriers")) {
      races_.pass_barrier();
      conflicts_ += banks_.take_conflicts();
      ready_.assign(thread_order_.begin(), thread_order_.end());
      barrier_.waiting.clear();
    }
    fiber_->suspend();
  }

  /// The last lane to come runs `exchange` on the registers of all.
  Registers meet_warp(const Registers& given, int site,
                      const std::function<void(std::span<Registers>)>& exchange) {
    const unsigned warp = simulator_thread / kWarpThreads;
    if ((warp + 1) * kWarpThreads > grid_.threads) {
      stop(Code::LaunchFailed, "shuffles in less than a whole warp");
    }
    registers_[simulator_thread] = given;
    if (Meeting& meeting = shuffles_[warp]; arrive(meeting, site, kWarpThreads, "shuffles")) {
      exchange(std::span(registers_).subspan(size_t{warp} * kWarpThreads, kWarpThreads));
      // The warp runs on at once, to get as far ahead of the others as it can.
      ready_.insert(ready_.begin(), meeting.waiting.rbegin(), meeting.waiting.rend());
      meeting.waiting.clear();
    }
    fiber_->suspend();
    return registers_[simulator_thread];
  }

  /// Meanwhile the destination holds NaN, so that reading it early shows.
  void copy_async(std::byte* to, const void* from, int bytes, uintptr_t site) {
    auto& [place, data] = threads_[simulator_thread].copies.emplace_back();
    place = to;
    if (bytes != 0) {
      access(from, data.size(), Access::Load, site);
      std::memcpy(data.data(), from, bytes);
    }
    require_shared(to);
    access(to, data.size(), Access::Store, site);
    std::memset(to, 0xff, data.size());
  }

  void await_copies() {
    for (const auto& [to, data] : std::exchange(threads_[simulator_thread].copies, {})) {
      access(to, data.size(), Access::Store, 0);
      std::memcpy(to, data.data(), data.size());
    }
  }

  void require_shared(const void* pointer) {
    if (!lies_in({shared_memory, grid_.shared_bytes}, reinterpret_cast<uintptr_t>(pointer), 1)) {
      stop(Code::IllegalAddress, "needs an address in shared memory");
    }
  }

  /// `site` is the place in the code, or 0 if its banks were counted before.
  void access(const void* pointer, size_t bytes, Access kind, uintptr_t site) {
    const auto address = reinterpret_cast<uintptr_t>(pointer);
    if (fiber_->holds(address)) {
      return;
    }
    close_store();
    if (address % bytes != 0) {
      stop(Code::MisalignedAddress, describe(bytes, kind) + " at a misaligned address");
    }
    if (kind == Access::Atomic || (kind == Access::Store && order_ == Order::Interleaved)) {
      ready_.push_back(simulator_thread);
      fiber_->suspend();
    }
    if (lies_in({shared_memory, grid_.shared_bytes}, address, bytes)) {
      const size_t offset = address - reinterpret_cast<uintptr_t>(shared_memory);
      access_shared(offset, bytes, kind);
      if (grid_.counts_bank_conflicts && site != 0) {
        banks_.add(simulator_thread, site, offset, bytes);
      }
    } else if (!lies_in(recent_, address, bytes)) {
      recent_ = allocation_at(address, bytes, kind);
    }
  }

  /// Ends the launch, and so never returns. No exception can pass through a kernel.
  void stop(Code code, const std::string& deed) {
    fault_ = {code, "thread " + to_string(simulator_thread) + " of block " +
                        to_string(simulator_block) + " " + deed};
    fiber_->suspend();
  }

 private:
  static bool lies_in(std::span<std::byte> memory, uintptr_t address, size_t bytes) {
    const size_t offset = address - reinterpret_cast<uintptr_t>(memory.data());
    return offset < memory.size() && offset + bytes <= memory.size();
  }

  static std::string describe(size_t bytes, Access kind) {
    constexpr std::array kVerbs{"loads ", "stores ", "updates "};
    return kVerbs[static_cast<size_t>(kind)] + to_string(bytes) + " bytes";
  }

  static void run_thread() {
    running->grid_.function(running->grid_.arguments.data());
    running->close_store();
    running->threads_[simulator_thread].fiber = nullptr;
    running->spare_.push_back(running->fiber_);
    --running->unfinished_;
  }

  Fiber* take_fiber() {
    static auto& all = *new std::deque<Fiber>;
    if (spare_.empty()) {
      spare_.push_back(fibers_taken_ < all.size() ? &all[fibers_taken_] : &all.emplace_back());
      ++fibers_taken_;
    }
    Fiber* fiber = spare_.back();
    spare_.pop_back();
    return fiber;
  }

  void run_block() {
    // A NaN in every float dtype.
    std::memset(shared_memory, 0xff, grid_.shared_bytes);
    races_.pass_barrier();
    ready_.assign(thread_order_.begin(), thread_order_.end());
    unfinished_ = grid_.threads;
    while (!ready_.empty() && !fault_) {
      simulator_thread = ready_.front();
      ready_.pop_front();
      Thread& thread = threads_[simulator_thread];
      if (thread.fiber == nullptr) {
        fiber_ = thread.fiber = take_fiber();
        fiber_->start(run_thread);
      } else {
        fiber_ = thread.fiber;
        fiber_->resume();
      }
    }
    if (fault_) {
      throw Fault(*fault_);
    }
    if (unfinished_ != 0) {
      throw Fault{Code::LaunchFailed,
                  "in block " + to_string(simulator_block) + ", " + to_string(unfinished_) +
                      " threads wait at a barrier or a shuffle that others miss"};
    }
  }

  /// Whether this thread is the last of `expected`.
  bool arrive(Meeting& meeting, uintptr_t site, size_t expected, const char* places) {
    close_store();
    if (!meeting.waiting.empty() && meeting.site != site) {
      stop(Code::LaunchFailed,
           "and thread " + to_string(meeting.waiting[0]) + " wait at different " + places);
    }
    meeting.site = site;
    meeting.waiting.push_back(simulator_thread);
    return meeting.waiting.size() == expected;
  }

  std::span<std::byte> allocation_at(uintptr_t address, size_t bytes, Access kind) {
    for (const std::span<std::byte> memory : grid_.memory) {
      if (lies_in(memory, address, bytes)) {
        return memory;
      }
    }
    const auto offset_in = [&](std::span<std::byte> memory) {
      return static_cast<int64_t>(address - reinterpret_cast<uintptr_t>(memory.data()));
    };
    const auto distance = [&](std::span<std::byte> memory) {
      return std::max(-offset_in(memory), offset_in(memory) - std::ssize(memory));
    };
    std::span<std::byte> nearest{shared_memory, grid_.shared_bytes};
    for (const std::span<std::byte> memory : grid_.memory) {
      nearest = distance(memory) < distance(nearest) ? memory : nearest;
    }
    stop(Code::IllegalAddress,
         describe(bytes, kind) + " out of bounds, at " + to_string(offset_in(nearest)) + " in " +
             to_string(nearest.size()) + " bytes of " +
             (nearest.data() == shared_memory ? "shared" : "global") + " memory");
    return {};
  }

  void access_shared(size_t offset, size_t bytes, Access kind) {
    if (kind == Access::Store) {
      store_ = {offset, bytes};
      std::memcpy(store_.before.data(), shared_memory + offset, bytes);
    }
    for (size_t byte = offset; kind == Access::Load && byte < offset + bytes; ++byte) {
      expect_nobody(races_.read(simulator_thread, byte), byte);
    }
  }

  void close_store() {
    for (size_t i = 0; i < store_.bytes; ++i) {
      const size_t byte = store_.offset + i;
      const bool changes = shared_memory[byte] != store_.before[i];
      expect_nobody(races_.write(simulator_thread, byte, changes), byte);
    }
    store_.bytes = 0;
  }

  void expect_nobody(int rival, size_t byte) {
    if (rival != RaceDetector::kNobody) {
      stop(Code::LaunchFailed, "races with thread " + to_string(rival) + " for byte " +
                                   to_string(byte) + " of shared memory: a barrier is missing");
    }
  }

  const Grid& grid_;
  Order order_;
  std::vector<unsigned> thread_order_;
  std::vector<Thread> threads_;
  std::vector<Registers> registers_;
  std::deque<unsigned> ready_;
  unsigned unfinished_ = 0;
  Fiber* fiber_ = nullptr;
  std::vector<Fiber*> spare_;
  size_t fibers_taken_ = 0;

  Meeting barrier_;
  std::vector<Meeting> shuffles_;
  RaceDetector races_;
  BankCounter banks_;
  int64_t conflicts_ = 0;
  OpenStore store_;
  std::span<std::byte> recent_;
  std::optional<Fault> fault_;
};

}  // namespace

int64_t run_grid(const Grid& grid) { return Run(grid).run_blocks(); }

}  // namespace frit::simulator

using namespace frit::simulator;

#define FRIT_SITE reinterpret_cast<uintptr_t>(__builtin_return_address(0))

void simulator_barrier() { running->barrier(FRIT_SITE); }

unsigned long long simulator_shuffle(unsigned mask, unsigned long long bits, int lane, int site) {
  if (mask != 0xffffffff) {
    running->stop(Code::LaunchFailed, "shuffles in less than a whole warp");
  }
  const Registers given{0, 0, static_cast<uint32_t>(bits), static_cast<uint32_t>(bits >> 32),
                        static_cast<uint32_t>(lane) % kWarpThreads};
  const Registers got = running->meet_warp(given, site, [](std::span<Registers> lanes) {
    for (Registers& each : lanes) {
      std::copy_n(&lanes[each[4]][2], 2, each.begin());
    }
  });
  return uint64_t{got[1]} << 32 | got[0];
}

void simulator_mma(const char* instruction, void* words, int site) {
  Registers given;
  std::memcpy(given.data(), words, sizeof(given));
  const Registers got = running->meet_warp(given, site, [=](std::span<Registers> lanes) {
    if (!multiply_fragments(instruction, lanes)) {
      running->stop(Code::LaunchFailed, std::string("runs the unknown ") + instruction);
    }
  });
  std::memcpy(words, got.data(), 16);
}

void simulator_load_matrices(const char* order, void* words, const void* row, int site) {
  running->require_shared(row);
  running->access(row, 16, Access::Load, site + 1);
  Registers given{};
  std::memcpy(given.data(), row, 16);
  const Registers got = running->meet_warp(given, site, [=](std::span<Registers> lanes) {
    distribute_matrices(order == std::string_view(".trans"), lanes);
  });
  std::memcpy(words, got.data(), 16);
}

void simulator_copy_async(void* to, const void* from, int bytes) {
  running->copy_async(static_cast<std::byte*>(to), from, bytes, FRIT_SITE);
}

void simulator_await_copies() { running->await_copies(); }

void simulator_atomic(void* address, int bytes) {
  running->access(address, bytes, Access::Atomic, 0);
}

void simulator_assertion(const char* message) { running->stop(Code::Assert, message); }

float half_to_float(short half) { return from_float16(half); }

short float_to_half(float value) { return to_float16(value); }

short float_to_bfloat(float value) { return to_bfloat16(value); }

int to_tf32(int bits) { return std::bit_cast<int>(rounded_to_tf32(std::bit_cast<float>(bits))); }

// Under -fsanitize=kernel-address, the compiler calls these before each access through a pointer.
#define FRIT_ACCESS_HOOKS(bytes)                                                                \
  extern "C" [[gnu::visibility("default")]] void __asan_load##bytes##_noabort(void* address) {  \
    running->access(address, bytes, Access::Load, FRIT_SITE);                                   \
  }                                                                                             \
  extern "C" [[gnu::visibility("default")]] void __asan_store##bytes##_noabort(void* address) { \
    running->access(address, bytes, Access::Store, FRIT_SITE);                                  \
  }
FRIT_ACCESS_HOOKS(1)
FRIT_ACCESS_HOOKS(2)
FRIT_ACCESS_HOOKS(4)
FRIT_ACCESS_HOOKS(8)
FRIT_ACCESS_HOOKS(16)

// NVRTC optimizes as if these never happened, where the host's unoptimized code would just wrap.
#define FRIT_UNDEFINED_HOOK(name, deed)                                    \
  extern "C" [[gnu::visibility("default")]] void __ubsan_handle_##name() { \
    running->stop(Code::LaunchFailed, deed);                               \
  }
FRIT_UNDEFINED_HOOK(add_overflow, "overflows a signed integer")
FRIT_UNDEFINED_HOOK(sub_overflow, "overflows a signed integer")
FRIT_UNDEFINED_HOOK(mul_overflow, "overflows a signed integer")
FRIT_UNDEFINED_HOOK(negate_overflow, "overflows a signed integer")
FRIT_UNDEFINED_HOOK(divrem_overflow, "divides by zero, or the least integer by -1")
FRIT_UNDEFINED_HOOK(shift_out_of_bounds, "shifts by more bits than there are")
