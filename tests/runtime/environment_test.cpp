// The environment variables. Each is read once, so each case runs in a new process.

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>
#include <map>
#include <set>

#include <frit/frit.h>

#include "runtime/host.h"
#include "support/support.h"

namespace frit::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;
using Variables = std::map<std::string, std::string>;

[[noreturn]] void run_with(const Variables& variables, const std::function<void()>& work) {
  for (const char* name : {"FRIT_DEBUG", "FRIT_DUMP_DIR", "FRIT_FUSE", "FRIT_THREADS"}) {
    unsetenv(name);
  }
  for (const auto& [name, value] : variables) {
    setenv(name.c_str(), value.c_str(), 1);
  }
  try {
    work();
  } catch (const Error& error) {
    std::cerr << error.what();
  }
  std::exit(0);
}

/// Checks what `work` prints to stderr, followed by the message of any error that it throws.
void expect_printed(const Variables& variables, const std::function<void()>& work,
                    const testing::Matcher<const std::string&>& printed) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(run_with(variables, work), testing::ExitedWithCode(0), printed);
}

struct TemporaryFolder {
  TemporaryFolder() { fs::create_directories(path); }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { fs::remove_all(path); }

  void write(const std::string& name, const std::string& text) const {
    fs::create_directories((path / name).parent_path());
    std::ofstream(path / name) << text;
  }

  fs::path path = fs::temp_directory_path() / ("frit_environment_" + std::to_string(getpid()));
};

void compute() { eval(tanh(tensor({1.0F, 2.0F})) * 2 + 1); }

TEST(Environment, ABadValueNamesItsVariableAndTheRemedy) {
#ifdef __aarch64__
  const std::string foreign_cpu = "x86-64-v3";
#else
  const std::string foreign_cpu = "neoverse-n1";
#endif
  const std::vector<std::array<std::string, 3>> cases{
      {"FRIT_DEBUG", "plan,speed", "graph, schedule, plan, ir, llvm, asm, time, cache"},
      {"FRIT_THREADS", "0", "from 1 to"},
      {"FRIT_THREADS", "2x", "from 1 to"},
      {"FRIT_FUSE", "maybe", "0 or 1"},
      {"FRIT_CPU", "abacus", "x86-64-v2"},
      {"FRIT_CPU", foreign_cpu, "cannot run"},
      {"FRIT_DUMP_DIR", "/dev/null/dumps", "cannot write"},
  };
  for (const auto& [name, value, remedy] : cases) {
    expect_printed({{name, value}}, compute, AllOf(HasSubstr(name), HasSubstr(remedy)));
  }
}

TEST(Environment, SetsTheThreadsAndTheFusion) {
  const auto report = [] {
    const int64_t launched = kernels_launched_by(compute);
    std::cerr << num_threads() << " threads, " << launched << " kernels";
  };
  expect_printed({{"FRIT_THREADS", "5"}}, report, "5 threads, 1 kernels");
  expect_printed({{"FRIT_THREADS", "1"}, {"FRIT_FUSE", "0"}}, report, "1 threads, 3 kernels");
}

TEST(Environment, DebugPrintsWhatItIsAskedFor) {
  const auto twice = [] {
    const Label outer("block");
    const Label inner("gate", "model.py:12");
    compute();
    compute();
  };
  expect_printed({{"FRIT_DEBUG", "graph, time"}}, twice,
                 AllOf(HasSubstr("block.gate (model.py:12)"), ContainsRegex("GB/s.*GFLOP/s.*tanh"),
                       Not(HasSubstr("cache:"))));
  expect_printed({{"FRIT_DEBUG", "all"}}, twice,
                 ContainsRegex("program miss.*[.]schedule.*[.]plan.*[.]ir.*define.*program hit"));
}

TEST(Environment, DumpsAreFilesWithSafeNames) {
  const auto list_files = [] {
    const TemporaryFolder folder;
    setenv("FRIT_DUMP_DIR", (folder.path / "new").c_str(), 1);
    const Label label("../up\n$(name)");
    compute();
    std::set<std::string> names;
    for (const auto& file : fs::recursive_directory_iterator(folder.path)) {
      if (file.is_regular_file() && file.file_size() > 0) {
        names.insert(file.path().lexically_relative(folder.path));
      }
    }
    std::ranges::copy(names, std::ostream_iterator<std::string>(std::cerr, " "));
  };
  const std::string stem = "new/[0-9]+_[A-Za-z0-9_.]+";
  expect_printed({{"FRIT_DEBUG", "graph,llvm,asm"}}, list_files,
                 testing::MatchesRegex(stem + "[.]graph " + stem + "[.]ll " + stem + "[.]s "));
}

TEST(Environment, PerfIsToldTheNamesOfKernels) {
  const auto print_map = [] {
    const std::string path = "/tmp/perf-" + std::to_string(getpid()) + ".map";
    fs::remove(path);
    const Label label("two\nlines");
    compute();
    std::cerr << std::ifstream(path).rdbuf();
    fs::remove(path);
  };
  const auto one_entry = testing::MatchesRegex("[0-9a-f]+ [1-9a-f][0-9a-f]* [^\n]*tanh[^\n]*\n");
  expect_printed({{"FRIT_DEBUG", "perf"}}, print_map, one_entry);
  expect_printed({{"PERF_BUILDID_DIR", "any"}}, print_map, one_entry);
}

TEST(Environment, TheTightestCgroupQuotaCounts) {
  const TemporaryFolder root;
  root.write("proc/self/cgroup", "0::/outer/inner\n");
  root.write("sys/fs/cgroup/outer/inner/cpu.max", "max 100000\n");
  EXPECT_EQ(runtime::cgroup_cpu_quota(root.path), std::nullopt);
  root.write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  root.write("sys/fs/cgroup/outer/cpu.max", "250000 100000\n");
  EXPECT_EQ(runtime::cgroup_cpu_quota(root.path), 3);

  root.write("proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/hidden\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(runtime::cgroup_cpu_quota(root.path), 2);
}

}  // namespace
}  // namespace frit::test
