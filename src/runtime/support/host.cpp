#include "runtime/support/host.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <thread>

#include "graph/symbolic/symbolic.h"

namespace frit::runtime {
namespace {

constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();

/// Version 2 writes "max" for no quota, which reads as zero, and version 1 writes -1.
int64_t quota_in(const std::string& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  if (std::ifstream limit(folder + "/cpu.max"); limit) {
    limit >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? graph::ceil_div(quota, period) : kUnlimited;
}

/// Version 2 writes "max" for no limit. Version 1 writes a huge number, and also tells the limit of
/// ancestors that a container cannot see.
int64_t memory_limit_in(const std::string& folder) {
  int64_t limit = kUnlimited;
  int64_t bytes = 0;
  for (const char* name : {"/memory.max", "/memory.high", "/memory.limit_in_bytes"}) {
    limit = std::ifstream(folder + name) >> bytes ? std::min(limit, bytes) : limit;
  }
  std::ifstream statistics(folder + "/memory.stat");
  for (std::string name; statistics >> name >> bytes;) {
    limit = name == "hierarchical_memory_limit" ? std::min(limit, bytes) : limit;
  }
  return limit;
}

/// The least that `limit_in` finds in this process's groups of a controller, and their ancestors.
std::optional<int64_t> tightest(const std::string& root, const std::string& controller,
                                int64_t (*limit_in)(const std::string& folder)) {
  int64_t limit = kUnlimited;
  std::ifstream groups(root + "/proc/self/cgroup");
  std::string hierarchy;
  std::string controllers;
  std::string group;
  while (std::getline(groups, hierarchy, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, group)) {
    std::string mount = root + "/sys/fs/cgroup";
    if ((',' + controllers + ',').find(',' + controller + ',') != std::string::npos) {
      mount += '/' + controller;
    } else if (!controllers.empty()) {
      continue;
    }
    // A container sees its own group at the top of the mount, and may not see `group` at all.
    limit = std::min(limit, limit_in(mount));
    for (; group.starts_with('/'); group.resize(group.rfind('/'))) {
      limit = std::min(limit, limit_in(mount + group));
    }
  }
  return limit < kUnlimited ? std::optional(limit) : std::nullopt;
}

}  // namespace

std::optional<int> cgroup_cpu_quota(const std::string& root) {
  return tightest(root, "cpu", quota_in);
}

std::optional<int64_t> cgroup_memory_limit(const std::string& root) {
  return tightest(root, "memory", memory_limit_in);
}

int allowed_cpus() {
  cpu_set_t mask;
  const int cpus = sched_getaffinity(0, sizeof(mask), &mask) == 0
                       ? CPU_COUNT(&mask)
                       : static_cast<int>(std::thread::hardware_concurrency());
  const auto online = static_cast<int>(std::thread::hardware_concurrency());
  const char* ranks = std::getenv("OMPI_COMM_WORLD_LOCAL_SIZE");
  const auto sharers = static_cast<int>(ranks == nullptr ? 1 : std::strtol(ranks, nullptr, 10));
  const int granted = std::min(std::max(online, cpus), cgroup_cpu_quota().value_or(INT32_MAX));
  return std::clamp(granted / std::max(sharers, 1), 1, std::max(cpus, 1));
}

int64_t physical_memory_bytes() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }

std::optional<int64_t> cache_bytes([[maybe_unused]] int level) {
#ifdef _SC_LEVEL1_DCACHE_SIZE
  const int64_t bytes = sysconf(level == 1 ? _SC_LEVEL1_DCACHE_SIZE : _SC_LEVEL2_CACHE_SIZE);
  if (bytes > 0) {
    return bytes;
  }
#endif
  return std::nullopt;
}

}  // namespace frit::runtime
