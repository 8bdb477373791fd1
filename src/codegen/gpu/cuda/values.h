/// The values of a kernel as CUDA C++. A vector is one variable for each lane.
#pragma once

#include <string>
#include <string_view>

#include "codegen/ir/ir.h"

namespace frit::codegen::cuda {

/// Such as "long long".
std::string_view c_type(DType dtype);

/// The bits of a value as the unsigned integer of 32 or 64 bits that holds them, and back.
std::string to_word(std::string_view value, DType dtype);
std::string from_word(std::string_view word, DType dtype);

class Values {
 public:
  explicit Values(const Kernel& kernel) : kernel_(kernel) {}

  /// An int64 that is known to fit is declared as an int32, which takes half the instructions.
  DType declared(int id) const;
  /// Whether an instruction only renames lanes, and so needs no variable.
  bool is_alias(int id) const;
  /// A variable or a literal. A scalar serves for any lane.
  std::string name(int id, int lane = 0) const;
  /// Those of all its lanes, with commas.
  std::string lanes_of(int id) const;
  /// A name, converted to `dtype` if it is declared otherwise.
  std::string as(DType dtype, int id, int lane = 0) const;
  /// What one lane of a pure instruction computes.
  std::string expression(int id, int lane) const;

 private:
  std::string floating(const Instruction& instruction, int lane) const;
  std::string integer(int id, int lane) const;
  std::string conversion(int id, int lane) const;

  const Kernel& kernel_;
};

}  // namespace frit::codegen::cuda
