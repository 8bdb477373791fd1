#include "roofline.h"

#include <sys/mman.h>

#include <array>
#include <cstring>
#include <new>

#include <benchmark/benchmark.h>
#include <frit/runtime.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#if defined(__FMA__)
#include <immintrin.h>
#elif defined(__ARM_NEON)
#include <arm_neon.h>
#endif

namespace bench {
namespace {

// Intrinsics, since compilers may decline to fuse a chain of multiplications and additions. The
// accumulators outnumber latency times pipes, and still fit in registers.
#if defined(__AVX512F__)
using Vector = float __attribute__((vector_size(64)));
constexpr int kAccumulators = 24;
Vector multiply_add(Vector a, Vector b, Vector c) { return _mm512_fmadd_ps(a, b, c); }
#elif defined(__FMA__)
using Vector = float __attribute__((vector_size(32)));
constexpr int kAccumulators = 12;
Vector multiply_add(Vector a, Vector b, Vector c) { return _mm256_fmadd_ps(a, b, c); }
#elif defined(__ARM_NEON)
using Vector = float32x4_t;
constexpr int kAccumulators = 24;
Vector multiply_add(Vector a, Vector b, Vector c) { return vfmaq_f32(c, a, b); }
#else
using Vector = float __attribute__((vector_size(16)));
constexpr int kAccumulators = 12;
Vector multiply_add(Vector a, Vector b, Vector c) { return a * b + c; }
#endif

// The fastest instructions that multiply any two bytes exactly, and how many pairs a lane takes.
using Words = int __attribute__((vector_size(sizeof(Vector))));
#if defined(__AVX512VNNI__)
constexpr int kTerms = 4;
Words dot(Words a, Words b, Words sum) {
  return (Words)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
}
#elif defined(__AVX512BW__)
constexpr int kTerms = 2;
Words dot(Words a, Words b, Words sum) {
  return sum + (Words)_mm512_madd_epi16((__m512i)a, (__m512i)b);
}
#elif defined(__AVXVNNI__)
constexpr int kTerms = 4;
Words dot(Words a, Words b, Words sum) {
  return (Words)_mm256_dpbusd_avx_epi32((__m256i)sum, (__m256i)a, (__m256i)b);
}
#elif defined(__AVX2__)
constexpr int kTerms = 2;
Words dot(Words a, Words b, Words sum) {
  return sum + (Words)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}
#elif defined(__ARM_FEATURE_DOTPROD)
constexpr int kTerms = 4;
Words dot(Words a, Words b, Words sum) { return vdotq_s32(sum, (int8x16_t)a, (int8x16_t)b); }
#else
constexpr int kTerms = 1;
Words dot(Words a, Words b, Words sum) { return sum + a * b; }
#endif

constexpr int64_t kLanes = sizeof(Vector) / sizeof(float);

/// Calls `task(0)` to `task(count - 1)`. An idle thread takes over the tasks of a slow one.
template <typename Task>
void in_parallel(int64_t count, const Task& task) {
  static tbb::task_arena arena(frit::num_threads());
  arena.execute([&] { tbb::parallel_for(int64_t{0}, count, task); });
}

Vector load(const float* address) {
  Vector value;
  std::memcpy(&value, address, sizeof(value));
  return value;
}

template <typename Sum, size_t Count>
void keep_alive(const std::array<Sum, Count>& accumulators) {
  Sum total{};
#pragma GCC unroll 32
  for (size_t i = 0; i < Count; ++i) {
    total += accumulators[i];
  }
  benchmark::DoNotOptimize(total);
}

void multiply_add_chains(int64_t steps) {
  // So small that the accumulators never overflow.
  Vector factor = Vector{} + 1e-9F;
  benchmark::DoNotOptimize(factor);
  std::array<Vector, kAccumulators> accumulators;
#pragma GCC unroll 32
  for (int i = 0; i < kAccumulators; ++i) {
    accumulators[i] = factor + static_cast<float>(i);
  }
  for (int64_t step = 0; step < steps; ++step) {
#pragma GCC unroll 32
    for (int i = 0; i < kAccumulators; ++i) {
      accumulators[i] = multiply_add(accumulators[i], factor, accumulators[i]);
    }
  }
  keep_alive(accumulators);
}

void dot_chains(int64_t steps) {
  std::array<Words, kAccumulators> sums{};
  Words factor{};
  for (int64_t step = 0; step < steps; ++step) {
#pragma GCC unroll 32
    for (Words& sum : sums) {
      // Or the compiler would multiply only once.
#if defined(__x86_64__)
      asm volatile("" : "+v"(factor));
#else
      asm volatile("" : "+w"(factor));
#endif
      sum = dot(factor, factor, sum);
    }
  }
  keep_alive(sums);
}

}  // namespace

double run_integer_dots() {
  constexpr int64_t kSteps = 50'000;
  const int64_t tasks = int64_t{100} * frit::num_threads();
  in_parallel(tasks, [](int64_t) { dot_chains(kSteps); });
  return static_cast<double>(tasks * kSteps * kAccumulators * kLanes * kTerms * 2);
}

double run_multiply_adds() {
  // About 10 ms, beside which waking the threads is negligible.
  constexpr int64_t kSteps = 50'000;
  const int64_t tasks = int64_t{100} * frit::num_threads();
  in_parallel(tasks, [](int64_t) { multiply_add_chains(kSteps); });
  return static_cast<double>(tasks * kSteps * kAccumulators * kLanes * 2);
}

void stream_sum(const float* x, int64_t count) {
  in_parallel(count / kStreamChunk, [x](int64_t chunk) {
    constexpr int kSums = 8;
    std::array<Vector, kSums> sums{};
    for (int64_t i = chunk * kStreamChunk; i < (chunk + 1) * kStreamChunk; i += kSums * kLanes) {
      for (int k = 0; k < kSums; ++k) {
        sums[k] += load(x + i + k * kLanes);
      }
    }
    keep_alive(sums);
  });
}

void stream_add(const float* a, const float* b, float* sum, int64_t count) {
  in_parallel(count / kStreamChunk, [=](int64_t chunk) {
    const float* left = a + chunk * kStreamChunk;
    const float* right = b + chunk * kStreamChunk;
    float* result = sum + chunk * kStreamChunk;
    for (int64_t i = 0; i < kStreamChunk; i += kLanes) {
      const Vector value = load(left + i) + load(right + i);
      std::memcpy(result + i, &value, sizeof(value));
    }
  });
}

HugeArray allocate_huge(int64_t count) {
  constexpr size_t kHugePage = size_t{2} << 20;
  const size_t bytes = (count * sizeof(float) + kHugePage - 1) / kHugePage * kHugePage;
  HugeArray array(static_cast<float*>(std::aligned_alloc(kHugePage, bytes)), std::free);
  if (!array) {
    throw std::bad_alloc();
  }
  madvise(array.get(), bytes, MADV_HUGEPAGE);
  return array;
}

}  // namespace bench
