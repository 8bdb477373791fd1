/// Seeded input tensors. They lie against a page that cannot be read, so an over-read crashes.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "frit/tensor.h"

namespace frit::test {

inline constexpr std::array kFloatDTypes{DType::Float16, DType::BFloat16, DType::Float32,
                                         DType::Float64};
inline constexpr std::array kIntegerDTypes{DType::Int8, DType::Int16, DType::Int32, DType::Int64,
                                           DType::UInt8};
inline constexpr std::array kAllDTypes{
    DType::Bool,  DType::Int8,    DType::Int16,    DType::Int32,   DType::Int64,
    DType::UInt8, DType::Float16, DType::BFloat16, DType::Float32, DType::Float64};

/// How an input lies in memory.
enum class Striding : uint8_t {
  RowMajor,
  ColumnMajor,
  Gapped,     ///< Every second element, in rows with some room between them.
  Reversed,   ///< Every stride is negative.
  Broadcast,  ///< The first axis has stride 0, so its slices are equal.
  Unaligned,  ///< Row-major, from an odd address.
};
inline constexpr std::array kAllStridings{Striding::RowMajor,  Striding::ColumnMajor,
                                          Striding::Gapped,    Striding::Reversed,
                                          Striding::Broadcast, Striding::Unaligned};
std::string_view to_string(Striding striding);
Strides strides_for(const Shape& shape, Striding striding);
SymbolicStrides symbolic_strides_for(const Shape& shape, Striding striding);

struct InputOptions {
  /// Values are uniform in [low, high], both ends included for integers. Absent, the range is
  /// [-2, 2] for floats, [-9, 9] for signed integers and [0, 9] for uint8.
  std::optional<double> low = std::nullopt;
  std::optional<double> high = std::nullopt;
  /// Floats hold whole numbers, whose sums are exact in any order.
  bool whole = false;
  /// This share of the elements are NaN, infinities, zeros or the ends of the dtype's range.
  double special_share = 0;
  Striding striding = Striding::RowMajor;
  /// Absent, each call takes the next seed of a sequence that restarts with each test.
  std::optional<uint64_t> seed = std::nullopt;
};

/// An evaluated tensor on the default device, in memory that frit does not own.
Tensor random_input(const Shape& shape, DType dtype = DType::Float32,
                    const InputOptions& options = {});

class HostArray;
/// The memory of such a tensor, still writable.
HostArray random_array(const Shape& shape, DType dtype, const InputOptions& options);

/// An input with given values, in row-major order, each converted to the dtype.
Tensor input_of(const std::vector<double>& values, const Shape& shape,
                DType dtype = DType::Float32);

/// The same value, not yet evaluated. A view of an evaluated tensor only changes strides, but a
/// view of this one goes through the compiler.
Tensor pending(const Tensor& x);

}  // namespace frit::test
