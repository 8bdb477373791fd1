#include "runtime/debug/dump.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "codegen/cpu/llvm/compile.h"
#include "graph/ir/fail.h"
#include "runtime/support/settings.h"
#include "schedule/debug/describe.h"

namespace frit::runtime {
namespace {

/// Well within what file systems allow.
constexpr size_t kLongestName = 100;

/// A name holds the user's labels, which must not become a path or upset a shell.
std::string plain_name(std::string_view name) {
  std::string plain(name.substr(0, kLongestName));
  for (char& letter : plain) {
    const bool is_plain = (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
                          (letter >= '0' && letter <= '9') || letter == '.';
    letter = is_plain ? letter : '_';
  }
  return plain;
}

/// One call, so that the text of two threads does not mix.
void print(const std::string& text) { std::fwrite(text.data(), 1, text.size(), stderr); }

}  // namespace

void log(std::string_view line) { print(fmt::format("frit: {}\n", line)); }

std::error_code write_file(const std::string& path, int flags, std::string_view text) {
  const int file = open(path.c_str(), O_WRONLY | O_NOFOLLOW | O_CLOEXEC | flags, 0644);
  ssize_t written = file;
  while (written >= 0 && !text.empty()) {
    written = ::write(file, text.data(), text.size());
    text.remove_prefix(std::max<ssize_t>(written, 0));
  }
  const std::error_code error(written < 0 ? errno : 0, std::generic_category());
  if (file >= 0) {
    close(file);
  }
  return error;
}

Dump::Dump(std::string_view name) {
  static std::atomic<int64_t> serial;
  stem_ = fmt::format("{:04}_{}", serial++, plain_name(name));
}

void Dump::graph(const graph::Graph& graph) const {
  if (is_debugging(Topic::Graph)) {
    write("graph", to_string(graph));
  }
}

void Dump::schedule(const schedule::Schedule& schedule) const {
  if (is_debugging(Topic::Schedule)) {
    write("schedule", describe_clusters(schedule, true));
  }
  if (is_debugging(Topic::Plan)) {
    write("plan", describe_plan(schedule));
  }
}

void Dump::kernel(const codegen::Kernel& kernel, const schedule::Target& target) const {
  using codegen::cpu::Format;
  if (is_debugging(Topic::Ir)) {
    write("ir", to_string(kernel));
  }
  if (target.gpu) {
    return;  // see cuda/dump.h
  }
  if (is_debugging(Topic::Llvm)) {
    write("ll", codegen::cpu::compile(kernel, "kernel", target, Format::LlvmIr));
  }
  if (is_debugging(Topic::Asm)) {
    write("s", codegen::cpu::compile(kernel, "kernel", target, Format::Assembly));
  }
}

void Dump::write(std::string_view extension, std::string_view text) const {
  const std::string& folder = dump_folder();
  if (folder.empty()) {
    print(fmt::format("==== {}.{} ====\n{}\n", stem_, extension, text));
    return;
  }
  const std::string path = fmt::format("{}/{}.{}", folder, stem_, extension);
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (!error) {
    error = write_file(path, O_CREAT | O_TRUNC, text);
  }
  if (error) {
    fail("FRIT_DUMP_DIR: cannot write {}: {}: name a folder that can be written to", path,
         error.message());
  }
}

void announce_to_perf(const MachineCode& code, std::string_view name) {
  if (!is_debugging(Topic::Perf)) {
    return;
  }
  const std::string path = fmt::format("/tmp/perf-{}.map", getpid());
  const auto address = reinterpret_cast<uintptr_t>(code.function);
  const std::string entry = fmt::format("{:x} {:x} {}\n", address, code.bytes, name);
  if (const std::error_code error = write_file(path, O_CREAT | O_APPEND, entry)) {
    log(fmt::format("perf: cannot write {}: {}", path, error.message()));
  }
}

}  // namespace frit::runtime
