#include "runtime/host.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <thread>

#include "graph/symbolic.h"

namespace frit::runtime {
namespace {

constexpr int64_t kUnlimited = std::numeric_limits<int>::max();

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

/// A container sees its own group at the top of the mount, and may not see `group` at all.
int64_t quota_along(const std::string& mount, std::string group) {
  int64_t quota = quota_in(mount);
  for (; group.starts_with('/'); group.resize(group.rfind('/'))) {
    quota = std::min(quota, quota_in(mount + group));
  }
  return quota;
}

}  // namespace

std::optional<int> cgroup_cpu_quota(const std::string& root) {
  int64_t quota = kUnlimited;
  std::ifstream groups(root + "/proc/self/cgroup");
  std::string hierarchy;
  std::string controllers;
  std::string group;
  while (std::getline(groups, hierarchy, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, group)) {
    if (controllers.empty()) {
      quota = std::min(quota, quota_along(root + "/sys/fs/cgroup", group));
    } else if ((',' + controllers + ',').find(",cpu,") != std::string::npos) {
      quota = std::min(quota, quota_along(root + "/sys/fs/cgroup/cpu", group));
    }
  }
  return quota < kUnlimited ? std::optional(static_cast<int>(quota)) : std::nullopt;
}

int allowed_cpus() {
  cpu_set_t mask;
  const int cpus = sched_getaffinity(0, sizeof(mask), &mask) == 0
                       ? CPU_COUNT(&mask)
                       : static_cast<int>(std::thread::hardware_concurrency());
  return std::max(1, std::min(cpus, cgroup_cpu_quota().value_or(cpus)));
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
