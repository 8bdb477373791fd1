#include "runtime/debug/report/report.h"

#include <unistd.h>

#include <algorithm>

#include "graph/ir/fail.h"
#include "runtime/cuda/product.h"
#include "runtime/debug/report/page.h"
#include "runtime/debug/report/records.h"
#include "runtime/exec/threads.h"
#include "runtime/support/locks.h"

namespace frit::runtime::report {
namespace {

/// Times are written again once the runs have grown by this part, so a long loop adds little.
constexpr int64_t kGrowthBetweenRecords = 8;

/// Equal for launches that run the same code.
std::string code_name(const codegen::Launch& launch, const schedule::Target& target) {
  const std::string key =
      launch.product ? cuda::describe(*launch.product) : codegen::structural_key(launch.kernel);
  return fmt::format("{}-{:x}", target.name(), std::hash<std::string>()(key));
}

}  // namespace

void add_program(const schedule::Schedule& schedule, std::span<const codegen::Launch> launches,
                 std::span<MachineCode> code) {
  const ForkDelay delay;  // the listings come from LLVM
  const std::optional<int> program = launches.empty() ? std::nullopt : number_program();
  if (!program) {
    return;
  }
  std::vector<std::string> code_names;
  std::vector<int> with_new_code;
  for (int kernel = 0; kernel < std::ssize(launches); ++kernel) {
    code[kernel].tally =
        std::make_shared<Tally>(Tally{.process = getpid(), .program = *program, .kernel = kernel});
    if (claim_code(code_names.emplace_back(code_name(launches[kernel], schedule.target)))) {
      with_new_code.push_back(kernel);
    }
  }
  for_each_index(with_new_code.size(), schedule.target.threads, [&](size_t index) {
    const int kernel = with_new_code[index];
    append(code_record(code_names[kernel], launches[kernel], schedule.target));
  });
  append(program_record(*program, schedule, launches, code_names));
}

void add_collectives(const std::string& mesh, const std::vector<std::string>& lines) {
  if (!lines.empty() && number_program()) {
    append(collectives_record(mesh, lines));
  }
}

void add_times(std::span<const Launch> launches, std::span<const double> nanoseconds) {
  // A forked child has a page of its own, which lacks the programs that it inherited.
  const Tally* first = launches.empty() ? nullptr : launches[0].code.tally.get();
  if (first == nullptr || first->process != getpid()) {
    return;
  }
  std::vector<Tally> due;
  {
    const auto lock = acquire(Lock::Report);
    for (size_t index = 0; index < launches.size(); ++index) {
      Tally& tally = *launches[index].code.tally;
      tally.fastest = std::min(tally.fastest, nanoseconds[index]);
      tally.total += nanoseconds[index];
      if (++tally.runs > tally.recorded_runs + tally.recorded_runs / kGrowthBetweenRecords) {
        tally.recorded_runs = tally.runs;
        due.push_back(tally);
      }
    }
  }
  if (!due.empty()) {
    append(times_record(due));
  }
}

}  // namespace frit::runtime::report
