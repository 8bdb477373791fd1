find_package(benchmark REQUIRED)

add_executable(frit_bench
  latency.cpp main.cpp reference.cpp table.cpp throughput.cpp roofline.cpp)
target_link_libraries(frit_bench PRIVATE frit::frit benchmark::benchmark fmt::fmt TBB::tbb)

# A roofline has to be the best that this machine can do.
set_source_files_properties(roofline.cpp PROPERTIES COMPILE_OPTIONS "-O3;-march=native")
