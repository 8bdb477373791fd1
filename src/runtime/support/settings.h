/// The environment variables, each read once. A bad value throws, every time that it is needed.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "frit/device.h"
#include "schedule/target.h"

namespace frit::runtime {

/// The words of FRIT_DEBUG.
enum class Topic : uint8_t {
  Graph,
  Passes,
  Schedule,
  Plan,
  Ir,
  Llvm,
  Asm,
  Cuda,
  Ptx,
  Time,
  Cache,
  Perf,
  Report
};

bool is_debugging(Topic topic);
/// Whether some topic needs the time of each kernel.
bool is_timing();
/// Whether FRIT_DEBUG has the topic's own word, and does not merely imply it.
bool is_named(Topic topic);
/// FRIT_CHECK=1.
bool is_checking();
/// That, or FRIT_CHECK=passes.
bool is_verifying();
/// FRIT_DUMP_DIR, or nothing.
const std::string& dump_folder();
/// FRIT_CACHE_DIR, or else frit's folder in the XDG cache. Nothing turns the disk cache off.
std::string cache_folder();
/// The folders of FRIT_CUDA_PATH.
const std::vector<std::string>& cuda_folders();
/// A typical GPU of the architecture that FRIT_CUDA_ARCH names.
schedule::Gpu gpu_for_dumps();

Device default_device();
void set_default_device(Device device);

/// The settings that may change while the process runs. A program is built for one value of each.
struct Options {
  int threads = 1;
  bool fuse = true;
  Device device = {};
  bool is_deterministic = false;
  bool allows_tf32 = false;
  bool reduces_overhead = false;
  /// Only a product that the library has refused is built without it, and is in no cache.
  bool may_use_library = true;
  /// With one, nothing is measured (cuda/choices.h). It is in no cache's key.
  std::optional<schedule::Candidate> candidate = std::nullopt;
  /// Nothing is measured while this one is being captured.
  void* stream = nullptr;

  /// The switches that a cache's key needs.
  int64_t switches() const {
    return (fuse ? 1 : 0) | (is_deterministic ? 2 : 0) | (allows_tf32 ? 4 : 0) |
           (reduces_overhead ? 8 : 0);
  }
};

Options current_options(Device device = {});
int checked_threads(std::string_view op, int threads);
void set_threads(int threads);
void set_fuse(bool fuse);
void set_deterministic(bool is_deterministic);
void set_tf32(bool allows_tf32);
void set_reduce_overhead(bool reduces_overhead);

/// The options' GPU; or the host, or the CPU that FRIT_CPU names.
schedule::Target target_for(const Options& options);

}  // namespace frit::runtime
