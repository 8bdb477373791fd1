/// What FRIT_DEBUG shows.
#pragma once

#include <string>
#include <string_view>
#include <system_error>

#include "codegen/ir/ir.h"
#include "runtime/compile/program.h"
#include "schedule/schedule.h"

namespace frit::runtime {

/// Prints one line to stderr.
void log(std::string_view line);

/// `flags` are added to O_WRONLY. It follows no link, since others can write to the folders that
/// dumps usually go to.
std::error_code write_file(const std::string& path, int flags, std::string_view text);

/// The dumps of one program, or of one kernel, whose names start alike. They go to stderr, or to
/// files in FRIT_DUMP_DIR. Each function writes only what FRIT_DEBUG asks for.
class Dump {
 public:
  explicit Dump(std::string_view name);

  void graph(const graph::Graph& graph) const;
  void schedule(const schedule::Schedule& schedule) const;
  void kernel(const codegen::Kernel& kernel, const schedule::Target& target) const;
  /// This one always writes.
  void write(std::string_view extension, std::string_view text) const;

 private:
  std::string stem_;
};

/// Tells perf the name of a kernel's code, if FRIT_DEBUG or perf itself asks for that.
void announce_to_perf(const MachineCode& code, std::string_view name);

}  // namespace frit::runtime
