#include "api/io/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <system_error>
#include <tuple>

#include "api/tensor/handle.h"
#include "graph/ir/shape.h"
#include "graph/sharding/sharding.h"
#include "runtime/memory/mappings.h"
#include "runtime/memory/pool.h"

namespace frit::api {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are stored as they lie");

std::string last_error() { return std::generic_category().message(errno); }

}  // namespace

void require_regular_file(std::string_view context, const struct stat& status) {
  if (!S_ISREG(status.st_mode)) {
    fail("{}: is {}, not a file", context,
         S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
  }
}

void require_no_nul(std::string_view op, const std::string& path) {
  if (path.find('\0') != std::string::npos) {
    fail("{}: the path {} holds a NUL character", op, excerpt(path));
  }
}

InputFile::Descriptor::~Descriptor() { close(number); }

InputFile::InputFile(std::string_view op, const std::string& path)
    : context_(fmt::format("{}: \"{}\"", op, path)) {
  require_no_nul(op, path);
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  descriptor_.number = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor_.number < 0) {
    reject("cannot open the file: {}", last_error());
  }
  if (fstat(descriptor_.number, &status_) != 0) {
    reject("cannot read the file: {}", last_error());
  }
  require_regular_file(context_, status_);
  if (size() == 0) {
    reject("the file is empty");
  }
  start_ = section("its start", 0, std::min<uint64_t>(size(), 64));
  if (start_.starts_with("version https://git-lfs")) {
    reject("is a Git LFS pointer, not the data: run `git lfs pull`, or download the file itself");
  }
}

void InputFile::require(std::string_view what, uint64_t offset, uint64_t size) const {
  if (offset > this->size() || size > this->size() - offset) {
    reject("the file is truncated: {} takes {} bytes from byte {}, but the file has {}", what, size,
           offset, this->size());
  }
}

std::string InputFile::section(std::string_view what, uint64_t offset, uint64_t size) const {
  require(what, offset, size);
  std::string bytes(size, '\0');
  read(offset, size, bytes.data());
  return bytes;
}

void InputFile::read(uint64_t offset, uint64_t size, void* destination) const {
  uint64_t done = 0;
  for (ssize_t count = 1; done < size && count != 0; done += std::max<ssize_t>(count, 0)) {
    count = pread(descriptor_.number, static_cast<char*>(destination) + done, size - done,
                  static_cast<off_t>(offset + done));
    if (count < 0 && errno != EINTR) {
      reject("cannot read the file: {}", last_error());
    }
  }
  const auto version = [](const struct stat& status) {
    return std::tuple(status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
  };
  struct stat now = {};
  if (done < size || fstat(descriptor_.number, &now) != 0 || version(now) != version(status_)) {
    reject("the file changed while it was read: load it once it has been written");
  }
}

std::shared_ptr<void> InputFile::map() const {
  void* address = mmap(nullptr, size(), PROT_READ, MAP_PRIVATE, descriptor_.number, 0);
  if (address == MAP_FAILED) {
    reject("cannot map the file: {}", last_error());
  }
  return runtime::adopt_mapping(address, size());
}

uint64_t InputFile::integer_at(std::string_view what, uint64_t offset, uint64_t size) const {
  require(what, offset, size);
  uint64_t value = 0;
  read(offset, size, &value);
  return value;
}

uint64_t InputFile::size_of_tensor(const Shape& shape, DType dtype) const {
  graph::check_shape(context_, shape, dtype);
  return (shape.numel() * size_of(dtype)).value();
}

Tensor InputFile::tensor_at(uint64_t offset, const Shape& shape, DType dtype,
                            const std::shared_ptr<void>& mapping) const {
  const uint64_t size = size_of_tensor(shape, dtype);
  graph::Buffer buffer{.strides = graph::row_major_strides(shape), .owned = !mapping};
  buffer.storage = mapping ? mapping : runtime::allocate_unpooled(static_cast<int64_t>(size));
  buffer.data = static_cast<std::byte*>(buffer.storage.get()) + (mapping ? offset : 0);
  if (!mapping) {
    read(offset, size, buffer.data);
  }
  return on_default_device(wrap(graph::Node::make(dtype, shape, std::move(buffer))));
}

Tensor InputFile::shards_at(uint64_t offset, const Shape& shape, DType dtype, Device mesh,
                            std::optional<int> axis) const {
  const graph::Members members = graph::members_of(mesh);
  const graph::Sharding sharding =
      axis ? graph::even_split(shape, *axis, members.count) : graph::Sharding();
  // A part is one run of bytes for each position of the axes before the split one.
  const int64_t runs =
      shape.numel() == 0 ? 0 : Shape(shape.begin(), shape.begin() + sharding.axis).numel().value();
  const uint64_t pitch = runs == 0 ? 0 : size_of_tensor(shape, dtype) / runs;
  graph::Shards shards{sharding};
  for (int member = members.first; const Device device : members.devices) {
    const FreshTensor part = allocate_tensor(sharding.shape_at(member, shape), dtype);
    for (int64_t run = 0; run < runs; ++run) {
      const uint64_t size = size_of_tensor(part.tensor.shape(), dtype) / runs;
      const uint64_t first =
          axis ? pitch / shape[sharding.axis].value() * sharding.bounds[member].value() : 0;
      read(offset + run * pitch + first, size, part.data + run * size);
    }
    const Tensor moved = part.tensor.to(device);
    eval(moved);
    shards.parts.push_back(node_of(moved));
    ++member;
  }
  return wrap(graph::is_mesh(mesh)
                  ? graph::Node::make(dtype, shape, buffer_of(shape, std::move(shards)), mesh)
                  : shards.parts[0]);
}

std::string excerpt(std::string_view text) {
  constexpr size_t kLongest = 200;
  return fmt::format("{:?}{}", text.substr(0, kLongest), text.size() > kLongest ? "..." : "");
}

}  // namespace frit::api
