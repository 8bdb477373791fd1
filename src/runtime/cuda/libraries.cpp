#include "runtime/cuda/libraries.h"

#include <dlfcn.h>
#include <fmt/ranges.h>
#include <link.h>

#include <filesystem>
#include <vector>

#include "graph/ir/fail.h"
#include "runtime/support/settings.h"

namespace frit::runtime::cuda {
namespace {

namespace fs = std::filesystem;

constexpr int kNewestToolkit = 13;
constexpr int kOldestToolkit = 12;
constexpr const char* kDriverName = "libcuda.so.1";

void* open(const fs::path& path) { return dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL); }

void* open_if_loaded(const std::string& name) {
  return dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD);
}

/// An empty folder stands for the system's own search.
void* open_first(const std::vector<fs::path>& folders, const std::string& name) {
  for (const fs::path& folder : folders) {
    if (void* library = open(folder / name)) {
      return library;
    }
  }
  return nullptr;
}

fs::path folder_of(void* library) {
  const link_map* map = nullptr;
  dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&map));
  return fs::path(map->l_name).parent_path();
}

std::vector<fs::path> chosen_folders() { return {cuda_folders().begin(), cuda_folders().end()}; }

template <typename Function>
void resolve(void* library, const char* symbol, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, symbol));
  if (function == nullptr) {
    fail("cuda: the library in {} lacks {}: install CUDA {} or later, and a driver for it",
         folder_of(library).string(), symbol, kOldestToolkit);
  }
}

#define FRIT_RESOLVE(name, symbol, ...) resolve(library, #symbol, functions.name);

void* open_driver() {
  std::vector<fs::path> folders = chosen_folders();
  folders.emplace_back();
  return open_first(folders, kDriverName);
}

abi::Driver load_driver() {
  void* library = open_driver();
  if (library == nullptr) {
    fail("cuda: cannot load the NVIDIA driver, {}: install it, or keep tensors on the CPU",
         kDriverName);
  }
  abi::Driver functions;
  FRIT_CUDA_DRIVER_FUNCTIONS(FRIT_RESOLVE)
  return functions;
}

/// Newest first. A driver cannot run what a later major version makes, but a dump needs no driver.
std::vector<int> usable_toolkits() {
  int version = kNewestToolkit * 1000;
  if (open_driver() != nullptr && driver().version(&version) != 0) {
    version = kNewestToolkit * 1000;  // the toolkit's stub of a driver has no version
  }
  std::vector<int> majors;
  for (int major = std::min(version / 1000, kNewestToolkit); major >= kOldestToolkit; --major) {
    majors.push_back(major);
  }
  if (majors.empty()) {
    fail("cuda: the driver is for CUDA {}: update it to one for CUDA {} or later", version / 1000,
         kOldestToolkit);
  }
  return majors;
}

/// The copy that the process has loaded, or the one that came with its CUDA runtime, as PyTorch's
/// does. NVIDIA's Python packages share a folder from CUDA 13 on, and before that have one each.
void* open_host_copy(const std::string& name, const char* package, int major) {
  if (void* library = open_if_loaded(name)) {
    return library;
  }
  void* runtime = open_if_loaded(fmt::format("libcudart.so.{}", major));
  if (runtime == nullptr) {
    return nullptr;
  }
  const fs::path folder = folder_of(runtime);
  return open_first({folder, folder / "../.." / package / "lib"}, name);
}

void* open_toolkit_library(const char* title, const char* stem, const char* package) {
  const std::vector<int> majors = usable_toolkits();
  const bool is_chosen = !cuda_folders().empty();
  std::vector<std::string> names;
  for (const int major : majors) {
    names.push_back(fmt::format("{}.so.{}", stem, major));
    if (void* library = is_chosen ? nullptr : open_host_copy(names.back(), package, major)) {
      return library;
    }
  }
  const auto folders =
      is_chosen ? chosen_folders() : std::vector<fs::path>{"", "/usr/local/cuda/lib64"};
  for (const std::string& name : names) {
    if (void* library = open_first(folders, name)) {
      return library;
    }
  }
  fail("cuda: cannot load {}, {}: install the CUDA toolkit, or set FRIT_CUDA_PATH to its libraries",
       title, fmt::join(names, " or "));
}

abi::Nvrtc load_nvrtc() {
  void* library = open_toolkit_library("NVRTC", "libnvrtc", "cuda_nvrtc");
  abi::Nvrtc functions;
  FRIT_NVRTC_FUNCTIONS(FRIT_RESOLVE)
  // NVRTC asks for this by name, and some of its builds do not look in their own folder.
  int major = 0;
  int minor = 0;
  functions.version(&major, &minor);
  open(folder_of(library) / fmt::format("libnvrtc-builtins.so.{}.{}", major, minor));
  return functions;
}

abi::BlasLt load_blas() {
  void* library = open_toolkit_library("cuBLASLt", "libcublasLt", "cublas");
  abi::BlasLt functions;
  FRIT_CUBLASLT_FUNCTIONS(FRIT_RESOLVE)
  return functions;
}

abi::Nccl load_nccl() {
  constexpr const char* kName = "libnccl.so.2";
  void* library =
      open_first(cuda_folders().empty() ? std::vector<fs::path>{"", "/usr/local/cuda/lib64"}
                                        : chosen_folders(),
                 kName);
  if (library == nullptr) {
    fail("cuda: a mesh of GPUs needs NCCL, {}: install it, or add its folder to FRIT_CUDA_PATH",
         kName);
  }
  abi::Nccl functions;
  FRIT_NCCL_FUNCTIONS(FRIT_RESOLVE)
  return functions;
}

}  // namespace

const abi::Driver& driver() {
  static const abi::Driver functions = load_driver();
  return functions;
}

const abi::Nvrtc& nvrtc() {
  static const abi::Nvrtc functions = load_nvrtc();
  return functions;
}

const abi::BlasLt& blas() {
  static const abi::BlasLt functions = load_blas();
  return functions;
}

const abi::Nccl& nccl() {
  static const abi::Nccl functions = load_nccl();
  return functions;
}

}  // namespace frit::runtime::cuda
