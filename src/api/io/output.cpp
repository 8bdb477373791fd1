#include "api/io/output.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <functional>
#include <optional>
#include <random>
#include <system_error>
#include <tuple>

#include "api/io/file.h"
#include "api/tensor/handle.h"
#include "graph/ir/shape.h"
#include "graph/sharding/members.h"
#include "runtime/mesh/mpi.h"

namespace frit::api {
namespace {

/// A file that takes the place of `path` on `commit`, and otherwise leaves no trace.
class OutputFile {
 public:
  OutputFile(std::string_view op, const std::string& path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::string_view bytes);
  /// The elements in row-major order.
  void write_elements(const Tensor& tensor);
  void commit();

 private:
  void check(bool succeeded) const;

  std::string context_;
  std::filesystem::path destination_;
  std::filesystem::path temporary_;
  int descriptor_ = -1;
};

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
    fail("{}: cannot write the file: {}", context_, std::generic_category().message(errno));
  }
}

}  // namespace

void write_file(std::string_view op, const std::string& path, std::string_view header,
                std::span<const Tensor> tensors) {
  const bool is_shared = std::ranges::any_of(
      tensors, [](const Tensor& x) { return graph::spans_processes(x.device()); });
  const auto as_first_rank = [&](const std::function<void()>& work) {
    if (!is_shared) {
      work();
      return;
    }
    if (runtime::mpi::join().rank == 0) {
      runtime::mpi::telling_failure(work);
    }
    runtime::mpi::agree(fmt::format("saves {} tensors to {}", tensors.size(), excerpt(path)));
  };
  std::optional<OutputFile> file;
  as_first_rank([&] { file.emplace(op, path).write(header); });
  eval(tensors);
  for (const Tensor& tensor : tensors) {
    const Tensor whole = graph::is_mesh(tensor.device()) ? in_host_memory(tensor) : tensor;
    as_first_rank([&] { file->write_elements(whole); });
  }
  as_first_rank([&] { file->commit(); });
}

}  // namespace frit::api
