// frit's speed against what this machine can do. `--benchmark_filter=matmul` picks rows by name.

#include <cstdlib>
#include <string>

#include <frit/runtime.h>

#include "table.h"

int main(int argc, char** argv) {
  setenv("FRIT_CACHE_DIR", "", 1);  // some rows time the compiler
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) {
    return 2;
  }
  benchmark::AddCustomContext("frit_threads", std::to_string(frit::num_threads()));
  bench::add_throughput_rows();
  bench::add_latency_rows();
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  bench::print_table();
  return bench::any_row_failed() ? 1 : 0;
}
