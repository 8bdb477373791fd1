/// What this process has taken of the machine.
#pragma once

#include <cstdint>
#include <ctime>
#include <fstream>
#include <string>

namespace stress {

/// Of all threads. Unlike the time on the wall, it does not count a busy machine's other work.
inline double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

inline double status_megabytes(const std::string& field) {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != field;) {
  }
  double kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024 / 1e6;
}

inline double resident_megabytes() { return status_megabytes("VmRSS:"); }
inline double peak_megabytes() { return status_megabytes("VmHWM:"); }

inline int64_t mappings() {
  std::ifstream maps("/proc/self/maps");
  int64_t count = 0;
  for (std::string line; std::getline(maps, line);) {
    ++count;
  }
  return count;
}

}  // namespace stress
