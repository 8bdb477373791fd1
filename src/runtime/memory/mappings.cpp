#include "runtime/memory/mappings.h"

#include <sys/mman.h>

#include <cstdint>
#include <map>

#include "runtime/support/locks.h"

namespace frit::runtime {
namespace {

/// The start of each, by its end.
std::map<uintptr_t, void*>& mappings() {
  static auto* const instance = new std::map<uintptr_t, void*>;
  return *instance;
}

uintptr_t number_of(const void* address) { return reinterpret_cast<uintptr_t>(address); }

}  // namespace

std::shared_ptr<void> adopt_mapping(void* address, size_t bytes) {
  std::shared_ptr<void> mapping(address, [bytes](void* start) {
    const auto lock = acquire(Lock::Pool);
    mappings().erase(number_of(start) + bytes);
    munmap(start, bytes);
  });
  const auto lock = acquire(Lock::Pool);
  mappings()[number_of(address) + bytes] = address;
  return mapping;
}

void release_pages(const void* address) {
  const auto lock = acquire(Lock::Pool);
  const auto found = mappings().upper_bound(number_of(address));
  if (found != mappings().end() && number_of(found->second) <= number_of(address)) {
    madvise(found->second, found->first - number_of(found->second), MADV_DONTNEED);
  }
}

}  // namespace frit::runtime
