#include "runtime/memory/pool.h"

#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <utility>

#include "graph/ir/fail.h"
#include "graph/ir/shape.h"
#include "runtime/support/host.h"
#include "runtime/support/locks.h"
#include "schedule/ir/cluster.h"
#include "schedule/ir/plan.h"

namespace frit::runtime {
namespace {

using schedule::kAlignment;

/// Up to here malloc has a cache for each thread, and takes no lock.
constexpr int64_t kMostSmall = 1024 - kAlignment;
constexpr int64_t kHugePage = 2 << 20;
/// The largest that Linux uses.
constexpr int64_t kPage = 64 << 10;
/// A block is at most a quarter larger than what was asked for.
constexpr int kClassesPerDoubling = 4;
/// The pool keeps at most this share of the memory limit, and half of what live blocks leave of it.
constexpr int64_t kMemoryDivisor = 8;

int class_of(int64_t bytes) {
  const int shift = std::bit_width(static_cast<uint64_t>(bytes - 1) / (2 * kClassesPerDoubling));
  return shift * kClassesPerDoubling + static_cast<int>((bytes - 1) >> shift) -
         (kClassesPerDoubling - 1);
}

int64_t bytes_of(int size_class) {
  return int64_t{kClassesPerDoubling + size_class % kClassesPerDoubling}
         << size_class / kClassesPerDoubling;
}

std::byte* align_up(void* memory, int64_t alignment) {
  return static_cast<std::byte*>(memory) + (-reinterpret_cast<uintptr_t>(memory) & (alignment - 1));
}

void* system_allocate(int64_t bytes) {
  if (bytes < kHugePage) {
    return std::aligned_alloc(kAlignment, bytes);
  }
  void* mapped =
      mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) {
    return nullptr;
  }
  std::byte* block = align_up(mapped, kHugePage);
  const int64_t lead = block - static_cast<std::byte*>(mapped);
  if (lead != 0) {
    munmap(mapped, lead);
  }
  munmap(block + bytes, kHugePage - lead);
  madvise(block, bytes, MADV_HUGEPAGE);
  return block;
}

void system_free(void* block, int64_t bytes) {
  if (bytes < kHugePage) {
    std::free(block);
  } else {
    munmap(block, bytes);
  }
}

/// Free blocks by size class. Each begins with a pointer to the next, so freeing never allocates.
class Pool {
 public:
  /// Null if it has none, and the caller must ask the system.
  void* take(int size_class) {
    const auto lock = acquire(Lock::Pool);
    void* block = pop(size_class);
    live_bytes_ += block == nullptr ? 0 : bytes_of(size_class);
    return block;
  }

  /// Counts memory that is about to come from the system, and makes room for it. A negative count
  /// is for memory that has gone back.
  void add_live(int64_t bytes) {
    const auto lock = acquire(Lock::Pool);
    live_bytes_ += bytes;
    shrink_to(most_bytes());
  }

  void give(void* block, int size_class) {
    const int64_t bytes = bytes_of(size_class);
    auto lock = acquire(Lock::Pool);
    live_bytes_ -= bytes;
    if (bytes > most_bytes()) {
      lock.unlock();
      system_free(block, bytes);
      return;
    }
    shrink_to(most_bytes() - bytes);
    FreeList& list = lists_[size_class];
    *static_cast<void**>(block) = std::exchange(list.first, block);
    list.last_used = ++clock_;
    bytes_ += bytes;
  }

  /// The class of the last large arena, if that is free and holds one of `size_class`. If it is too
  /// small it is freed, as the new one can serve both.
  int class_for_arena(int size_class) {
    const auto lock = acquire(Lock::Pool);
    if (lists_[arena_class_].first != nullptr && arena_class_ < size_class) {
      system_free(pop(arena_class_), bytes_of(arena_class_));
    }
    if (lists_[arena_class_].first == nullptr || arena_class_ < size_class) {
      arena_class_ = size_class;
    }
    return arena_class_;
  }

  void clear() {
    const auto lock = acquire(Lock::Pool);
    shrink_to(0);
  }

  int64_t bytes() const {
    const auto lock = acquire(Lock::Pool);
    return bytes_;
  }

 private:
  struct FreeList {
    void* first = nullptr;
    int64_t last_used = 0;
  };

  int64_t most_bytes() const {
    return std::clamp<int64_t>((memory_limit() - live_bytes_) / 2, 0,
                               memory_limit() / kMemoryDivisor);
  }

  void* pop(int size_class) {
    void* block = lists_[size_class].first;
    if (block != nullptr) {
      lists_[size_class].first = *static_cast<void**>(block);
      bytes_ -= bytes_of(size_class);
    }
    return block;
  }

  /// The sizes that have gone unused for longest go first.
  void shrink_to(int64_t limit) {
    while (bytes_ > limit) {
      const auto* stalest = std::ranges::min_element(lists_, {}, [](const FreeList& list) {
        return std::pair(list.first == nullptr, list.last_used);
      });
      const auto size_class = static_cast<int>(stalest - lists_.begin());
      system_free(pop(size_class), bytes_of(size_class));
    }
  }

  std::array<FreeList, 64 * kClassesPerDoubling> lists_;
  int64_t bytes_ = 0;
  int64_t live_bytes_ = 0;
  int64_t clock_ = 0;
  int arena_class_ = 0;
};

constinit Pool pool;
constinit std::atomic<int64_t> known_limit = 0;

[[noreturn]] void out_of_memory(int64_t bytes) {
  fail("out of memory: cannot allocate {} bytes: use smaller tensors, or let go of others", bytes);
}

std::shared_ptr<void> allocate_small(int64_t bytes) {
  void* block = std::malloc(bytes + kAlignment);
  if (block == nullptr) {
    out_of_memory(bytes);
  }
  return {align_up(block, kAlignment), [block](void* /*unused*/) { std::free(block); }};
}

/// A new block of `bytes`, for a request of `wanted`.
void* allocate_live(int64_t bytes, int64_t wanted) {
  pool.add_live(bytes);
  void* block = system_allocate(bytes);
  if (block == nullptr) {
    pool.clear();
    block = system_allocate(bytes);
  }
  if (block == nullptr) {
    pool.add_live(-bytes);
    out_of_memory(wanted);
  }
  return block;
}

}  // namespace

std::shared_ptr<void> allocate(int64_t bytes) {
  if (bytes <= kMostSmall) {
    return allocate_small(bytes);
  }
  if (bytes > graph::kMaxBytes) {
    out_of_memory(bytes);
  }
  const int size_class = class_of(bytes);
  void* block = pool.take(size_class);
  if (block == nullptr) {
    block = allocate_live(bytes_of(size_class), bytes);
  }
  return {block, [size_class](void* freed) { pool.give(freed, size_class); }};
}

std::shared_ptr<void> allocate_arena(int64_t bytes) {
  const bool is_large = bytes >= kHugePage && bytes <= graph::kMaxBytes;
  return allocate(is_large ? bytes_of(pool.class_for_arena(class_of(bytes))) : bytes);
}

std::shared_ptr<void> allocate_unpooled(int64_t bytes) {
  if (bytes <= kMostSmall || bytes > graph::kMaxBytes) {
    return allocate(bytes);
  }
  const int64_t size = schedule::round_up(bytes, bytes <= kHugePage - kPage ? kAlignment : kPage);
  return {allocate_live(size, bytes), [size](void* freed) {
            system_free(freed, size);
            pool.add_live(-size);
          }};
}

int64_t memory_limit() {
  if (known_limit == 0) {
    known_limit = std::min(physical_memory_bytes(), cgroup_memory_limit().value_or(INT64_MAX));
  }
  return known_limit;
}

void set_memory_limit(int64_t bytes) { known_limit = bytes; }

int64_t pooled_bytes() { return pool.bytes(); }

void release_pool() {
  pool.clear();
#ifdef __GLIBC__
  malloc_trim(0);  // or malloc keeps the blocks that are smaller than a huge page
#endif
}

}  // namespace frit::runtime
