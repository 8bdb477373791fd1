/// The environment variables, each read once. A bad value throws, every time that it is needed.
#pragma once

#include <cstdint>
#include <string>

#include "schedule/target.h"

namespace frit::runtime {

/// The words of FRIT_DEBUG.
enum class Topic : uint8_t { Graph, Schedule, Plan, Ir, Llvm, Asm, Time, Cache, Perf };

bool is_debugging(Topic topic);
/// FRIT_DUMP_DIR, or nothing.
const std::string& dump_folder();

/// The settings that may change while the process runs. A program is built for one value of each.
struct Options {
  int threads = 1;
  bool fuse = true;
};

Options current_options();
void set_threads(int threads);
void set_fuse(bool fuse);

/// The host, or the CPU that FRIT_CPU names.
schedule::Target target_for(const Options& options);

}  // namespace frit::runtime
