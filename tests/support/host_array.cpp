#include "support/host_array.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "graph/ir/fail.h"
#include "graph/ir/shape.h"
#include "graph/symbolic/symbolic.h"
#include "support/offsets.h"

namespace frit::test {
namespace {

/// A NaN in every float dtype, so that a gap that is read spoils the result.
constexpr std::byte kPattern{0xff};

}  // namespace

HostArray::HostArray(DType dtype, Shape shape, Strides strides, Alignment alignment)
    : dtype_(dtype), shape_(std::move(shape)), buffer_{.strides = std::move(strides)} {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const graph::Reach reach = graph::reach_of(shape_, buffer_.strides);
  const int64_t used = (reach.end - reach.begin) * size_of(dtype);
  bytes_ = graph::round_up(used + 1, page);

  const size_t mapped = bytes_ + 2 * page;
  void* mapping = mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  expect(mapping != MAP_FAILED, "a test array can be mapped");
  buffer_.storage = {mapping, [mapped](void* memory) { munmap(memory, mapped); }};
  pages_ = static_cast<std::byte*>(mapping) + page;
  expect(mprotect(pages_, bytes_, PROT_READ | PROT_WRITE) == 0, "a test array can be written");
  std::fill_n(pages_, bytes_, kPattern);

  std::byte* lowest = alignment == Alignment::AgainstEnd ? pages_ + bytes_ - used
                      : alignment == Alignment::Odd      ? pages_ + 1
                                                         : pages_;
  buffer_.data = lowest - reach.begin * size_of(dtype);
}

void HostArray::fill(const Estimates& values) {
  const std::vector<int64_t> offsets = offsets_of(shape_, buffer_.strides);
  expect(values.size() == offsets.size(), "a test array gets one value for each element");
  for (size_t i = 0; i < offsets.size(); ++i) {
    store_element(values[i], data() + offsets[i] * size_of(dtype_), dtype_);
  }
}

void HostArray::freeze() {
  expect(mprotect(pages_, bytes_, PROT_READ) == 0, "a test array can be frozen");
}

bool HostArray::gaps_are_untouched() const {
  std::vector<std::byte> bytes(pages_, pages_ + bytes_);
  const int64_t size = size_of(dtype_);
  for (const int64_t offset : offsets_of(shape_, buffer_.strides)) {
    std::fill_n(bytes.begin() + (data() - pages_) + offset * size, size, kPattern);
  }
  return std::ranges::count(bytes, kPattern) == std::ssize(bytes);
}

graph::NodeRef HostArray::node() const { return graph::Node::make(dtype_, shape_, buffer_); }

}  // namespace frit::test
