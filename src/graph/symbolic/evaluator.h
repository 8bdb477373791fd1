/// Gives many Dims their values quickly. They are compiled to a flat list of checked operations, in
/// which what they have in common is computed once.
///
///   S*T,  S*T + S/2   ->   r3 = S * T;  r4 = S / 2;  r5 = r3 + r4
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "frit/dim.h"

namespace frit::graph {

class SizeEvaluator {
 public:
  SizeEvaluator() = default;
  /// `symbols` come from `size_symbol`. Those in `dims` are matched to them by name, and one that
  /// has no match throws.
  SizeEvaluator(std::span<const Dim> symbols, std::span<const Dim> dims);

  /// Takes a value for each symbol, and gives one for each Dim. An overflow, or a division by zero,
  /// throws. Ranges are not checked.
  std::vector<int64_t> operator()(std::span<const int64_t> values) const;

 private:
  class Compiler;
  enum class Code : uint8_t { Constant, Add, Multiply, Divide, Min, Max };
  /// The values of the symbols are the first registers, and each operation sets the next one.
  struct Operation {
    Code code = Code::Constant;
    /// Registers, but a Constant has its value in `left`.
    int64_t left = 0;
    int64_t right = 0;

    friend auto operator<=>(const Operation&, const Operation&) = default;
  };

  size_t symbols_ = 0;
  std::vector<Operation> operations_;
  std::vector<int64_t> results_;
};

}  // namespace frit::graph
