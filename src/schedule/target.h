#pragma once

#include <cstdint>
#include <string>

namespace frit::schedule {

/// All that scheduling and code generation know about a machine.
struct Target {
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

  /// Data caches that one core has to itself.
  int64_t l1_bytes = 32 << 10;
  int64_t l2_bytes = 512 << 10;
  int threads = 1;

  /// Lanes in a vector of 32-bit elements.
  int lanes() const { return vector_bytes / 4; }
};

}  // namespace frit::schedule
