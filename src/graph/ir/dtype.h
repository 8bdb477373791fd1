#pragma once

#include <cstdint>
#include <string>

#include "frit/dtype.h"
#include "frit/scalar.h"

namespace frit::graph {

/// One element as memory holds it, in the low bytes of a word whose other bytes are zero.
using Bits = uint64_t;

inline bool is_half(DType dtype) { return dtype == DType::Float16 || dtype == DType::BFloat16; }
inline bool is_signed_integer(DType dtype) { return is_integer(dtype) && dtype != DType::UInt8; }
/// The dtype in which arithmetic is done: float32 for the 16-bit floats, else the dtype itself.
inline DType compute_type(DType dtype) { return is_half(dtype) ? DType::Float32 : dtype; }
/// The signed integer of the same size.
DType integer_of_same_size(DType dtype);

/// Converts as the Cast op does.
Bits to_bits(const Scalar& value, DType dtype);
Scalar from_bits(Bits bits, DType dtype);
std::string format_bits(Bits bits, DType dtype);

/// The ends of a dtype's range, which for floats are the infinities.
Scalar lowest_value(DType dtype);
Scalar highest_value(DType dtype);

}  // namespace frit::graph
