#include "runtime/support/settings.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bitset>
#include <charconv>
#include <cstdlib>
#include <sstream>

#include "codegen/cpu/llvm/compile.h"
#include "graph/ir/fail.h"
#include "runtime/cuda/context.h"
#include "runtime/support/host.h"

namespace frit::runtime {
namespace {

/// More than any machine has. It turns a slip into an error rather than a storm of threads.
constexpr int kMostThreads = 1024;

/// In the order of Topic.
constexpr std::array<std::string_view, 13> kTopicNames{
    "graph", "passes", "schedule", "plan",  "ir",   "llvm",  "asm",
    "cuda",  "ptx",    "time",     "cache", "perf", "report"};
using Topics = std::bitset<kTopicNames.size()>;

constexpr Topics topics_before(Topic topic) { return {(1U << static_cast<int>(topic)) - 1}; }

/// A T4, A100, A10, L40S, H100, B200 and RTX 5090.
std::vector<schedule::Gpu> typical_gpus() {
  return {
      {75, 40, 1024, 64 << 10, 4 << 20},
      {80, 108, 2048, 163 << 10, 40 << 20},
      {86, 72, 1536, 99 << 10, 6 << 20},
      {89, 142, 1536, 99 << 10, 96 << 20},
      {},
      {100, 148, 2048, 227 << 10, 126 << 20},
      {120, 170, 1536, 99 << 10, 96 << 20},
  };
}

/// An empty variable counts as unset.
std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

/// `all` stands for `implied`.
Topics parse_topics(std::string list, const Topics& implied) {
  std::ranges::replace(list, ',', ' ');
  std::istringstream words(list);
  Topics topics;
  for (std::string word; words >> word;) {
    if (word == "all") {
      topics |= implied;
    } else if (const auto* name = std::ranges::find(kTopicNames, word); name != kTopicNames.end()) {
      topics.set(name - kTopicNames.begin());
    } else {
      fail("FRIT_DEBUG: '{}' is not known: use a comma list of {}, or all", word,
           fmt::join(kTopicNames, ", "));
    }
  }
  return topics;
}

Topics read_topics() {
  Topics topics = parse_topics(variable("FRIT_DEBUG"), topics_before(Topic::Perf));
  if (topics.none() && !variable("FRIT_DUMP_DIR").empty()) {
    topics = topics_before(Topic::Time);
  }
  if (!variable("PERF_BUILDID_DIR").empty()) {  // perf sets it for the command that it runs
    topics.set(static_cast<size_t>(Topic::Perf));
  }
  return topics;
}

int read_threads() {
  const std::string text = variable("FRIT_THREADS");
  if (text.empty()) {
    return std::min(allowed_cpus(), kMostThreads);
  }
  int threads = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, threads).ptr != end || threads < 1 ||
      threads > kMostThreads) {
    fail("FRIT_THREADS: '{}' is not a thread count: use a number from 1 to {}", text, kMostThreads);
  }
  return threads;
}

bool read_switch(const char* name, bool usual, std::string_view choices = "0 or 1") {
  const std::string text = variable(name);
  if (!text.empty() && text != "0" && text != "1") {
    fail("{}: '{}' is not known: use {}", name, text, choices);
  }
  return text.empty() ? usual : text == "1";
}

Device read_device() {
  const std::string text = variable("FRIT_DEVICE");
  if (text.empty() || text == "cpu") {
    return Device::cpu();
  }
  Device device = Device::cuda();
  if (constexpr std::string_view kPrefix = "cuda:"; text.starts_with(kPrefix)) {
    std::from_chars(text.data() + kPrefix.size(), text.data() + text.size(), device.ordinal);
  }
  if (text != "cuda" && (text != to_string(device) || device.ordinal < 0)) {
    fail("FRIT_DEVICE: '{}' is not known: use cpu, cuda, or a GPU's number as in cuda:1", text);
  }
  return device;
}

schedule::Gpu read_gpu() {
  const std::string text = variable("FRIT_CUDA_ARCH");
  if (text.empty()) {
    return {};
  }
  std::vector<std::string> names;
  for (const schedule::Gpu& gpu : typical_gpus()) {
    if (names.emplace_back(fmt::format("sm_{}", gpu.architecture)) == text) {
      return gpu;
    }
  }
  fail("FRIT_CUDA_ARCH: '{}' is not known: use one of {}", text, fmt::join(names, ", "));
}

std::vector<std::string> read_cuda_folders() {
  std::istringstream list(variable("FRIT_CUDA_PATH"));
  std::vector<std::string> folders;
  for (std::string folder; std::getline(list, folder, ':');) {
    folders.push_back(folder);
  }
  return folders;
}

schedule::Target read_target() {
  const std::string name = variable("FRIT_CPU");
  schedule::Target target = codegen::cpu::describe_target(name);
  if (!name.empty() && !codegen::cpu::host_can_run(target)) {
    fail("FRIT_CPU: this machine cannot run code for '{}': name an older CPU, or unset it", name);
  }
  target.l1_bytes = cache_bytes(1).value_or(target.l1_bytes);
  target.l2_bytes = cache_bytes(2).value_or(target.l2_bytes);
  return target;
}

struct Settings {
  Topics topics = read_topics();
  std::string dump_folder = variable("FRIT_DUMP_DIR");
  Topics named_topics = parse_topics(variable("FRIT_DEBUG"), {});
  schedule::Gpu gpu_for_dumps = read_gpu();
  std::atomic<Device> device = read_device();
  std::atomic<int> threads = read_threads();
  std::atomic<bool> fuse = read_switch("FRIT_FUSE", true);
  std::atomic<bool> is_deterministic = false;
  std::atomic<bool> allows_tf32 = false;
  std::atomic<bool> reduces_overhead = false;
  bool checks_only_passes = variable("FRIT_CHECK") == "passes";
  bool checks = !checks_only_passes && read_switch("FRIT_CHECK", false, "0, 1 or passes");
};

Settings& settings() {
  static auto* const instance = new Settings;
  return *instance;
}

}  // namespace

bool is_debugging(Topic topic) { return settings().topics[static_cast<size_t>(topic)]; }

bool is_checking() { return settings().checks; }

bool is_verifying() { return settings().checks || settings().checks_only_passes; }

bool is_timing() {
  const Topics& topics = settings().topics;
  return topics[static_cast<size_t>(Topic::Time)] || topics[static_cast<size_t>(Topic::Report)];
}

const std::string& dump_folder() { return settings().dump_folder; }

std::string cache_folder() {
  if (const char* given = std::getenv("FRIT_CACHE_DIR")) {
    return given;
  }
  // The XDG specification has a relative path ignored.
  const std::string caches = variable("XDG_CACHE_HOME");
  const std::string home = variable("HOME");
  return caches.starts_with('/') ? caches + "/frit" : home.empty() ? "" : home + "/.cache/frit";
}

bool is_named(Topic topic) { return settings().named_topics[static_cast<size_t>(topic)]; }

const std::vector<std::string>& cuda_folders() {
  static const auto* const folders = new std::vector(read_cuda_folders());
  return *folders;
}

schedule::Gpu gpu_for_dumps() { return settings().gpu_for_dumps; }

Device default_device() { return settings().device; }

void set_default_device(Device device) { settings().device = device; }

Options current_options(Device device) {
  return {settings().threads,          settings().fuse,        device,
          settings().is_deterministic, settings().allows_tf32, settings().reduces_overhead};
}

int checked_threads(std::string_view op, int threads) {
  if (threads < 1 || threads > kMostThreads) {
    fail("{}: {} is not a thread count: use a number from 1 to {}", op, threads, kMostThreads);
  }
  return threads;
}

void set_threads(int threads) { settings().threads = checked_threads("set_num_threads", threads); }

void set_fuse(bool fuse) { settings().fuse = fuse; }

void set_deterministic(bool is_deterministic) { settings().is_deterministic = is_deterministic; }

void set_tf32(bool allows_tf32) { settings().allows_tf32 = allows_tf32; }

void set_reduce_overhead(bool reduces_overhead) { settings().reduces_overhead = reduces_overhead; }

schedule::Target target_for(const Options& options) {
  if (options.device.kind == DeviceKind::Cuda) {
    schedule::Gpu gpu = cuda::context_of(options.device.ordinal).gpu;
    gpu.has_library = options.may_use_library;
    gpu.is_deterministic = options.is_deterministic;
    gpu.allows_tf32 = options.allows_tf32;
    gpu.candidate = options.candidate.value_or(gpu.candidate);
    return {.gpu = gpu, .threads = options.threads};
  }
  static const auto* const machine = new schedule::Target(read_target());
  schedule::Target target = *machine;
  target.threads = options.threads;
  return target;
}

}  // namespace frit::runtime
