#include "runtime/debug/passes.h"

#include <chrono>
#include <sstream>
#include <string>
#include <unordered_set>
#include <vector>

#include "graph/ir/fail.h"
#include "runtime/support/settings.h"
#include "schedule/debug/describe.h"
#include "schedule/debug/verify.h"

namespace frit::runtime {
namespace {

using Clock = std::chrono::steady_clock;
using Texts = std::vector<std::string>;

/// The parts that the others lack, with a sign before each line.
std::string lacking(const Texts& parts, const Texts& others, char sign) {
  const std::unordered_set<std::string_view> known(others.begin(), others.end());
  std::string text;
  for (const std::string& part : parts) {
    std::istringstream lines(known.contains(part) ? "" : part);
    for (std::string line; std::getline(lines, line);) {
      text += fmt::format("  {} {}\n", sign, line);
    }
  }
  return text;
}

}  // namespace

schedule::Schedule run_passes(const graph::Graph& graph, const schedule::Target& target, bool fuse,
                              const Dump* dump) {
  const bool is_dumping = dump != nullptr && is_debugging(Topic::Passes);
  Texts before = is_dumping ? schedule::describe_parts({.graph = graph}) : Texts();
  std::string text;
  Clock::time_point start = Clock::now();
  const auto observe = [&](const schedule::Pass& pass, const schedule::Schedule& schedule) {
    const std::chrono::duration<double, std::milli> time = Clock::now() - start;
    if (is_dumping) {
      Texts after = describe_parts(schedule);
      const std::string changes = lacking(before, after, '-') + lacking(after, before, '+');
      text += fmt::format("{}: {:.3f} ms{}\n{}", pass.name, time.count(),
                          before == after   ? ", no change"
                          : changes.empty() ? ", another order"
                                            : "",
                          changes);
      before = std::move(after);
    }
    if (is_verifying()) {
      verify(pass, schedule);
    }
    start = Clock::now();
  };
  const auto write = [&] {
    if (is_dumping) {
      dump->write("passes", text);
    }
  };
  try {
    schedule::Schedule schedule = schedule::make_schedule(graph, target, fuse, observe);
    write();
    return schedule;
  } catch (const InternalError&) {
    write();
    throw;
  }
}

}  // namespace frit::runtime
