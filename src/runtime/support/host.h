/// What the operating system grants this process.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace frit::runtime {

/// The CPUs of the affinity mask, or the cgroup's quota if that is fewer. The ranks of an MPI job
/// share what their machine has.
int allowed_cpus();

/// The tightest CPU quota of this process's cgroup and its ancestors, rounded up. It reads both
/// versions of the interface, from the `proc` and `sys` folders under `root`.
std::optional<int> cgroup_cpu_quota(const std::string& root = "");

/// Likewise the tightest memory limit, be it one that kills or one that throttles.
std::optional<int64_t> cgroup_memory_limit(const std::string& root = "");

int64_t physical_memory_bytes();

/// The size of the data cache at level 1 or 2, where the system tells it.
std::optional<int64_t> cache_bytes(int level);

}  // namespace frit::runtime
