#pragma once

#include <array>
#include <cstddef>
#include <memory_resource>

namespace frit::runtime {

/// Memory for the short lists of one call. It turns to the heap only once `Bytes` are used up.
template <size_t Bytes>
class StackMemory final : public std::pmr::monotonic_buffer_resource {
 public:
  StackMemory() : monotonic_buffer_resource(&bytes_, Bytes, std::pmr::new_delete_resource()) {}

 private:
  alignas(std::max_align_t) std::array<std::byte, Bytes> bytes_;
};

}  // namespace frit::runtime
