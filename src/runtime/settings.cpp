#include "runtime/settings.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bitset>
#include <charconv>
#include <cstdlib>
#include <sstream>

#include "codegen/cpu/compile.h"
#include "graph/fail.h"
#include "runtime/host.h"

namespace frit::runtime {
namespace {

/// More than any machine has. It turns a slip into an error rather than a storm of threads.
constexpr int kMostThreads = 1024;

/// In the order of Topic.
constexpr std::array<std::string_view, 9> kTopicNames{"graph", "schedule", "plan",  "ir",  "llvm",
                                                      "asm",   "time",     "cache", "perf"};
using Topics = std::bitset<kTopicNames.size()>;

constexpr Topics topics_before(Topic topic) { return {(1U << static_cast<int>(topic)) - 1}; }

/// An empty variable counts as unset.
std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

Topics parse_topics(std::string list) {
  std::ranges::replace(list, ',', ' ');
  std::istringstream words(list);
  Topics topics;
  for (std::string word; words >> word;) {
    if (word == "all") {
      topics |= topics_before(Topic::Perf);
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
  Topics topics = parse_topics(variable("FRIT_DEBUG"));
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

bool read_fuse() {
  const std::string text = variable("FRIT_FUSE");
  if (!text.empty() && text != "0" && text != "1") {
    fail("FRIT_FUSE: '{}' is not known: use 0 or 1", text);
  }
  return text != "0";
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
  std::atomic<int> threads = read_threads();
  std::atomic<bool> fuse = read_fuse();
};

Settings& settings() {
  static auto* const instance = new Settings;
  return *instance;
}

}  // namespace

bool is_debugging(Topic topic) { return settings().topics[static_cast<size_t>(topic)]; }

const std::string& dump_folder() { return settings().dump_folder; }

Options current_options() { return {settings().threads, settings().fuse}; }

void set_threads(int threads) {
  if (threads < 1 || threads > kMostThreads) {
    fail("set_num_threads: {} is not a thread count: use a number from 1 to {}", threads,
         kMostThreads);
  }
  settings().threads = threads;
}

void set_fuse(bool fuse) { settings().fuse = fuse; }

schedule::Target target_for(const Options& options) {
  static const auto* const machine = new schedule::Target(read_target());
  schedule::Target target = *machine;
  target.threads = options.threads;
  return target;
}

}  // namespace frit::runtime
