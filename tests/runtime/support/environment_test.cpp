// The environment variables. Each is read once, so each case runs in a new process.

#include <dlfcn.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>
#include <map>
#include <set>

#include <frit/frit.h>

#include "runtime/new_process.h"
#include "runtime/support/host.h"
#include "support/support.h"

namespace frit::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

/// To ask frit would make it read the environment before a test has set it.
bool is_installed(const char* library) { return dlopen(library, RTLD_LAZY) != nullptr; }

void compute() { eval(tanh(tensor({1.0F, 2.0F})) * 2 + 1); }

TEST(Environment, ABadValueNamesItsVariableAndTheRemedy) {
#ifdef __aarch64__
  const std::string foreign_cpu = "x86-64-v3";
#else
  const std::string foreign_cpu = "neoverse-n1";
#endif
  const std::vector<std::array<std::string, 3>> cases{
      {"FRIT_DEBUG", "plan,speed",
       "graph, passes, schedule, plan, ir, llvm, asm, cuda, ptx, time, cache"},
      {"FRIT_CHECK", "yes", "use 0, 1 or passes"},
      {"FRIT_DEVICE", "cuda:x", "cuda:1"},
      {"FRIT_CUDA_ARCH", "90", "sm_80"},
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

TEST(Environment, ASecondProcessCompilesNothing) {
  // Both children start from the top of this test, so they name the folder by their parent.
  const auto folder_of = [](pid_t process) {
    return fs::temp_directory_path() / ("frit_cache_" + std::to_string(process));
  };
  const auto count = [&] {
    setenv("FRIT_CACHE_DIR", folder_of(getppid()).c_str(), 1);
    const auto total = sum(arange(100) * 3).item<int64_t>();
    std::cerr << total << " after " << stats().kernels_compiled;
  };
  expect_printed({}, count, HasSubstr("14850 after 1"));
  expect_printed({}, count, HasSubstr("14850 after 0"));
  fs::remove_all(folder_of(getpid()));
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

TEST(Environment, ShowsWhatEachPassChanged) {
  const auto work = [] { eval(softmax(random_input({64, 100}), -1)); };
  expect_printed({{"FRIT_DEBUG", "passes"}, {"FRIT_CHECK", "passes"}}, work,
                 AllOf(ContainsRegex("\nlower: [0-9.]+ ms\n  [+] v[0-9]+ = reduce"),
                       ContainsRegex("\nrefine_axes: [0-9.]+ ms, no change\n"),
                       ContainsRegex("\nfuse_clusters: [0-9.]+ ms\n  - cluster.*\n  [+] cluster"),
                       ContainsRegex("\nplan_buffers: [0-9.]+ ms\n  [+] slots")));
}

TEST(Environment, AMissingDriverIsNamedAndTheCpuStillWorks) {
  if (is_installed("libcuda.so.1")) {
    GTEST_SKIP() << "this machine has a driver";
  }
  const auto fall_back = [] {
    try {
      compute();
    } catch (const Error& error) {
      std::cerr << error.what();
    }
    std::cerr << sum(ones({3}, DType::Int64, Device::cpu())) << " on " << default_device() << " of "
              << cuda_device_count();
  };
  expect_printed({{"FRIT_DEVICE", "cuda:1"}}, fall_back,
                 ContainsRegex("cannot load the NVIDIA driver, libcuda.*"
                               "tensor.3, .* on cuda:1 of 0"));
}

TEST(Environment, TheCpuDumpsAGpusSourceWithNoCudaLibrary) {
  const auto work = [] {
    const Label label("one\n#error \\");
    compute();
    eval(matmul(random_input({256, 128}), random_input({128, 192})));
    compile([](const Tensor& x) { return erf(x); }, {{0, 0, "S"}})(random_input({5}));
    std::cerr << "finished";
  };
  const auto sources = AllOf(ContainsRegex("// sm_80: [0-9]+ blocks of [0-9]+ threads.*__global__"),
                             HasSubstr("// cuBLASLt: float32 [1, 256, 128] * [1, 128, 192]"),
                             ContainsRegex("erf\n// sm_80: [^\n]*S[^\n]* blocks.*finished"));
  Variables variables{{"FRIT_CUDA_PATH", "/dev/null"}, {"FRIT_CUDA_ARCH", "sm_80"}};
  variables["FRIT_DEBUG"] = "cuda";
  expect_printed(variables, work,
                 AllOf(sources, Not(HasSubstr("\n#error")), Not(HasSubstr("\\\n"))));
  variables["FRIT_DEBUG"] = "all";
  expect_printed(variables, work, AllOf(sources, ContainsRegex("left out.*libnvrtc")));
  variables["FRIT_DEBUG"] = "ptx";
  expect_printed(variables, work,
                 AllOf(HasSubstr("cannot load NVRTC"), Not(HasSubstr("finished"))));
}

TEST(Environment, TheCpuDumpsPtxWithItsRegisters) {
  if (!is_installed("libnvrtc.so.13") && !is_installed("libnvrtc.so.12")) {
    GTEST_SKIP() << "this machine has no NVRTC";
  }
  expect_printed({{"FRIT_DEBUG", "ptx"}}, compute,
                 AllOf(ContainsRegex("// [^\n]* 0 bytes spill stores.*// [^\n]*[0-9]+ registers"),
                       HasSubstr("\n.target sm_90"), HasSubstr(".entry frit_kernel")));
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

TEST(Environment, TheTightestCgroupMemoryLimitCounts) {
  const TemporaryFolder root;
  root.write("proc/self/cgroup", "0::/outer/inner\n");
  root.write("sys/fs/cgroup/outer/inner/memory.max", "max\n");
  EXPECT_EQ(runtime::cgroup_memory_limit(root.path), std::nullopt);
  root.write("sys/fs/cgroup/memory.max", "9000000000\n");
  root.write("sys/fs/cgroup/outer/memory.max", "8000000000\n");
  EXPECT_EQ(runtime::cgroup_memory_limit(root.path), 8'000'000'000);
  root.write("sys/fs/cgroup/outer/inner/memory.high", "7000\n");
  EXPECT_EQ(runtime::cgroup_memory_limit(root.path), 7000);

  root.write("proc/self/cgroup", "5:cpu:/\n4:memory:/outer/hidden\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  root.write("sys/fs/cgroup/memory/outer/memory.limit_in_bytes", "9000\n");
  EXPECT_EQ(runtime::cgroup_memory_limit(root.path), 9000);
  root.write("sys/fs/cgroup/memory/memory.stat", "rss 1\nhierarchical_memory_limit 8000\n");
  EXPECT_EQ(runtime::cgroup_memory_limit(root.path), 8000);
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
