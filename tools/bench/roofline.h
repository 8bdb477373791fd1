/// Plain loops that show what this machine can do, on as many threads as frit uses and with the
/// host's widest vectors.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>

namespace bench {

/// Runs independent fused multiply-adds in registers. Returns the floating-point operations done.
double run_multiply_adds();
/// The same for exact products of bytes, with sums of 32 bits.
double run_integer_dots();

/// The streaming loops take counts that are multiples of this.
constexpr int64_t kStreamChunk = int64_t{1} << 18;

/// Reads each element once.
void stream_sum(const float* x, int64_t count);
/// Reads two arrays and writes a third.
void stream_add(const float* a, const float* b, float* sum, int64_t count);

/// Memory in huge pages where the system grants them, like that of frit's large tensors.
using HugeArray = std::unique_ptr<float, void (*)(void*)>;
HugeArray allocate_huge(int64_t count);

}  // namespace bench
