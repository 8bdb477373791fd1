#include "api/io/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <random>
#include <system_error>
#include <tuple>

#include "api/tensor/handle.h"
#include "graph/ir/shape.h"

namespace frit::api {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are stored as they lie");

std::string last_error() { return std::generic_category().message(errno); }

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

}  // namespace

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
  return {address, [size = size()](void* mapped) { munmap(mapped, size); }};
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

OutputFile::OutputFile(std::string_view op, const std::string& path)
    : context_(fmt::format("{}: \"{}\"", op, path)) {
  require_no_nul(op, path);
  // Resolving links replaces the file that a link names, rather than the link.
  std::error_code error;
  destination_ = std::filesystem::weakly_canonical(path, error);
  for (std::error_code absent; !error && is_symlink(destination_, absent);) {  // one that dangles
    destination_ = weakly_canonical(destination_.parent_path() / read_symlink(destination_), error);
  }
  if (error) {
    fail("{}: cannot write the file: {}", context_, error.message());
  }
  struct stat old = {};
  const bool exists = stat(destination_.c_str(), &old) == 0;
  if (exists) {
    require_regular_file(context_, old);
    check(access(destination_.c_str(), W_OK) == 0);
  }
  std::random_device random;
  temporary_ = destination_.parent_path() / fmt::format(".frit-{:08x}{:08x}", random(), random());
  const mode_t mode = exists ? old.st_mode & ACCESSPERMS : DEFFILEMODE;
  descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  check(descriptor_ >= 0);
  if (exists) {
    // Keeps the owner, and gives back what the umask took. Either may be refused, to no harm.
    std::ignore = fchown(descriptor_, old.st_uid, old.st_gid);
    fchmod(descriptor_, mode);
  }
}

OutputFile::~OutputFile() {
  close(descriptor_);
  if (!temporary_.empty()) {
    unlink(temporary_.c_str());
  }
}

void OutputFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    check(written >= 0 || errno == EINTR);
    bytes.remove_prefix(written < 0 ? 0 : written);
  }
}

void OutputFile::write_integer(uint64_t value, size_t size) {
  write({reinterpret_cast<const char*>(&value), size});
}

void OutputFile::write_elements(const Tensor& tensor) {
  const auto size = static_cast<size_t>((tensor.numel() * size_of(tensor.dtype())).value());
  if (tensor.device() == Device::cpu() && graph::is_row_major(tensor.shape(), tensor.strides())) {
    write({static_cast<const char*>(tensor.raw_data()), size});
    return;
  }
  const FreshTensor packed = allocate_tensor(tensor.shape(), tensor.dtype());
  copy_out(tensor, packed.data);
  write({reinterpret_cast<const char*>(packed.data), size});
}

void OutputFile::commit() {
  check(fsync(descriptor_) == 0);
  check(rename(temporary_.c_str(), destination_.c_str()) == 0);
  temporary_.clear();
}

void OutputFile::check(bool succeeded) const {
  if (!succeeded) {
    fail("{}: cannot write the file: {}", context_, last_error());
  }
}

std::string excerpt(std::string_view text) {
  constexpr size_t kLongest = 200;
  return fmt::format("{:?}{}", text.substr(0, kLongest), text.size() > kLongest ? "..." : "");
}

}  // namespace frit::api
