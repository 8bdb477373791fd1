#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "schedule/micro_kernels.h"

namespace frit::schedule {

/// What may compute a product that the tensor cores can take.
enum class Candidate : uint8_t {
  /// The library if it is large, but for attention and for quantized operands.
  Usual,
  Library,
  /// A generated kernel, with the tiles that the cost model prefers.
  Generated,
  /// Or with tiles for which each thread holds about all, half or a quarter of the most sums.
  Large,
  Medium,
  Small,
};

/// An NVIDIA GPU. The defaults are an H100's.
struct Gpu {
  static constexpr int kWarp = 32;
  /// The widest access of one thread, which must be aligned to its size.
  static constexpr int kVectorBytes = 16;

  /// The compute capability: 90 for sm_90.
  int architecture = 90;
  int multiprocessors = 132;
  int threads_per_multiprocessor = 2048;
  /// The most shared memory that one block can ask for, which is about what a multiprocessor has.
  int64_t shared_bytes = 227 << 10;
  int64_t l2_bytes = 50 << 20;
  /// Whether large matrix products may go to cuBLASLt.
  bool has_library = true;
  /// Whether scatters must combine floats in a fixed order, and so without atomics.
  bool is_deterministic = false;
  bool allows_tf32 = false;
  /// For all products but the `measured`, which go by their instruction in the schedule's graph.
  Candidate candidate = Candidate::Usual;
  std::map<int, Candidate> measured = {};

  bool has_tensor_cores() const { return architecture >= 80; }
  Candidate candidate_for(int instruction) const {
    const auto found = measured.find(instruction);
    return found == measured.end() ? candidate : found->second;
  }
};

/// All that scheduling and code generation know about a machine.
struct Target {
  /// With a GPU, what describes a CPU goes unused.
  std::optional<Gpu> gpu = std::nullopt;

  /// For LLVM.
  std::string triple = "x86_64-unknown-linux-gnu";
  std::string cpu = "x86-64-v3";
  std::string features;
  /// The end of the names of SLEEF's functions for this instruction set.
  std::string sleef_variant = "avx2";

  int vector_bytes = 32;
  int vector_registers = 16;
  bool has_fma = true;
  bool has_half_conversion = true;
  /// Beside the plain multiply-add, and with the fastest first.
  std::vector<MicroKernel> micro_kernels = {};

  /// Data caches that one core has to itself.
  int64_t l1_bytes = 32 << 10;
  int64_t l2_bytes = 512 << 10;
  /// The shared cache is almost as slow to answer as memory, as on the mesh of Intel's servers. All
  /// that lies beyond the core's own caches is then prefetched, and into the first.
  bool has_distant_shared_cache = false;
  int threads = 1;

  /// Such as "sm_90" or "znver4".
  std::string name() const { return gpu ? "sm_" + std::to_string(gpu->architecture) : cpu; }
  /// Indices are cheaper in 32 bits and vectors must be aligned, so kernels depend on the ranges of
  /// their symbolic sizes. Otherwise one kernel serves all ranges.
  bool uses_size_ranges() const { return gpu.has_value(); }
  /// The threads of a task pass values through memory, so no load may move across a barrier.
  bool has_barriers() const { return gpu.has_value(); }
  /// The math library's functions are inline, and hold over their whole domains.
  bool has_inline_math() const { return gpu.has_value(); }
  bool has_bfloat_conversion() const { return gpu && gpu->architecture >= 80; }

  /// Lanes in a vector of 32-bit elements.
  int lanes() const { return vector_bytes / 4; }
};

}  // namespace frit::schedule
