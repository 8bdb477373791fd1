#include "support/inputs.h"

#include <gtest/gtest.h>

#include <atomic>
#include <random>

#include "api/tensor/handle.h"
#include "graph/ir/shape.h"
#include "reference/elementwise.h"
#include "support/gpu.h"
#include "support/host_array.h"

namespace frit::test {
namespace {

/// Restarting with each test makes its inputs the same whichever other tests ran.
uint64_t next_seed() {
  static std::atomic<const testing::TestInfo*> last_test = nullptr;
  static std::atomic<uint64_t> seed = 0;
  const testing::TestInfo* test = testing::UnitTest::GetInstance()->current_test_info();
  if (last_test.exchange(test) != test) {
    seed = 0;
  }
  return seed++;
}

Estimate special_value(DType dtype, uint64_t choice) {
  if (is_floating(dtype)) {
    constexpr std::array<double, 5> kValues{NAN, INFINITY, -INFINITY, 0.0, -0.0};
    return point(kValues[choice % kValues.size()]);
  }
  const int64_t top_bit = int64_t{-1} << (8 * size_of(dtype) - 1);
  const std::array<int64_t, 4> values{top_bit, ~top_bit, -1, 0};
  return whole_number(values[choice % values.size()], dtype);
}

/// The standard's distributions differ between libraries, so this uses the engine's bits alone.
Estimates random_values(int64_t count, DType dtype, const InputOptions& options, uint64_t seed) {
  const double bound = is_floating(dtype) ? 2 : dtype == DType::Bool ? 1 : 9;
  const bool is_signed = dtype != DType::Bool && dtype != DType::UInt8;
  const double low = options.low.value_or(is_signed ? -bound : 0);
  const double high = options.high.value_or(bound);
  const bool whole = options.whole || !is_floating(dtype);

  std::mt19937_64 engine(seed);
  const auto fraction = [&] { return static_cast<double>(engine() >> 11) * 0x1p-53; };
  Estimates values(count);
  for (Estimate& value : values) {
    const double drawn =
        whole ? std::floor(low + fraction() * (high - low + 1)) : low + fraction() * (high - low);
    value = fraction() < options.special_share ? special_value(dtype, engine())
                                               : estimate_cast(DType::Float64, dtype, point(drawn));
  }
  return values;
}

Tensor frozen_tensor(HostArray array) {
  array.freeze();
  const bool is_for_gpu = default_device() != Device::cpu();
  return api::wrap(is_for_gpu ? copy_to(default_device(), *array.node()) : array.node());
}

}  // namespace

std::string_view to_string(Striding striding) {
  constexpr std::array kNames{"row-major", "column-major", "gapped",
                              "reversed",  "broadcast",    "unaligned"};
  return kNames[static_cast<size_t>(striding)];
}

Strides strides_for(const Shape& shape, Striding striding) {
  const SymbolicStrides strides = symbolic_strides_for(shape, striding);
  return {strides.begin(), strides.end()};
}

SymbolicStrides symbolic_strides_for(const Shape& shape, Striding striding) {
  SymbolicStrides strides = shape;
  Dim stride = striding == Striding::Gapped ? 2 : 1;
  for (int i = 0; i < shape.rank(); ++i) {
    const int axis = striding == Striding::ColumnMajor ? i : shape.rank() - 1 - i;
    strides[axis] = striding == Striding::Reversed ? -stride : stride;
    stride = stride * max(shape[axis], 1) + (striding == Striding::Gapped ? 3 : 0);
  }
  if (striding == Striding::Broadcast && !strides.empty()) {
    strides[0] = 0;
  }
  return strides;
}

HostArray random_array(const Shape& shape, DType dtype, const InputOptions& options) {
  const uint64_t seed = options.seed ? *options.seed : next_seed();
  // Reading past the end is the likelier fault.
  const Alignment alignment = options.striding == Striding::Unaligned ? Alignment::Odd
                              : seed % 3 == 2                         ? Alignment::AgainstStart
                                                                      : Alignment::AgainstEnd;
  HostArray array(dtype, shape, strides_for(shape, options.striding), alignment);
  array.fill(random_values(shape.numel(), dtype, options, seed));
  return array;
}

Tensor random_input(const Shape& shape, DType dtype, const InputOptions& options) {
  return frozen_tensor(random_array(shape, dtype, options));
}

Tensor input_of(const std::vector<double>& values, const Shape& shape, DType dtype) {
  Estimates converted;
  for (const double value : values) {
    converted.push_back(estimate_cast(DType::Float64, dtype, point(value)));
  }
  HostArray array(dtype, shape, graph::row_major_strides(shape), Alignment::AgainstEnd);
  array.fill(converted);
  return frozen_tensor(std::move(array));
}

Tensor pending(const Tensor& x) {
  return api::wrap(
      graph::Node::make({graph::Op::Detach, x.dtype(), x.device(), x.shape()}, {api::node_of(x)}));
}

}  // namespace frit::test
