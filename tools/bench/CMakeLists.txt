find_package(benchmark REQUIRED)

add_library(frit_bench_rows OBJECT latency.cpp main.cpp reference.cpp table.cpp throughput.cpp)
target_link_libraries(frit_bench_rows PUBLIC frit::frit benchmark::benchmark fmt::fmt TBB::tbb)

# A roofline has to be the best that this machine can do. The second is for FRIT_CPU=x86-64-v3.
add_executable(frit_bench roofline.cpp)
target_compile_options(frit_bench PRIVATE -O3 -march=native)
target_link_libraries(frit_bench PRIVATE frit_bench_rows)

add_executable(frit_bench_avx2 EXCLUDE_FROM_ALL roofline.cpp)
target_compile_options(frit_bench_avx2 PRIVATE -O3 -march=x86-64-v3)
target_link_libraries(frit_bench_avx2 PRIVATE frit_bench_rows)
