#include "product.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <numbers>

#include "floats.h"
#include "runtime/cuda/abi.h"

namespace frit::simulator {
namespace {

using namespace runtime::cuda::abi;

/// The layout of op(X), whose element (row, column) is `row * down + column * across` from the
/// start.
struct View {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t down = 0;
  int64_t across = 0;
};

View view_of(const Layout& layout, bool is_transposed) {
  return is_transposed ? View{layout.columns, layout.rows, layout.leading, 1}
                       : View{layout.rows, layout.columns, 1, layout.leading};
}

/// From the first element to the end of the last.
size_t reach_in_bytes(const Layout& layout) {
  const int64_t last = (layout.batch - 1) * layout.batch_stride;
  return (last + (layout.columns - 1) * layout.leading + layout.rows) * element_bytes(layout.type);
}

template <typename Element>
Element& at(std::byte* data, int64_t index) {
  return reinterpret_cast<Element*>(data)[index];
}

double load(std::byte* data, int type, int64_t index) {
  return type == kFloat64   ? at<double>(data, index)
         : type == kFloat32 ? at<float>(data, index)
         : type == kFloat16 ? from_float16(at<uint16_t>(data, index))
                            : from_bfloat16(at<uint16_t>(data, index));
}

void store(std::byte* data, int type, int64_t index, double value) {
  if (type == kFloat64) {
    at<double>(data, index) = value;
  } else if (type == kFloat32) {
    at<float>(data, index) = value;
  } else {
    at<uint16_t>(data, index) = type == kFloat16 ? to_float16(value) : to_bfloat16(value);
  }
}

/// One matrix of a batch, packed column by column.
template <typename Sum>
std::vector<Sum> packed(const Product& product, int which, bool is_transposed, int64_t member,
                        Device& device) {
  const Layout& layout = product.layouts[which];
  std::byte* data = device.bytes_at(product.addresses[which], reach_in_bytes(layout));
  const View view = view_of(layout, is_transposed);
  std::vector<Sum> values;
  values.reserve(view.rows * view.columns);
  for (int64_t column = 0; column < view.columns; ++column) {
    for (int64_t row = 0; row < view.rows; ++row) {
      const int64_t index = member * layout.batch_stride + row * view.down + column * view.across;
      values.push_back(load(data, layout.type, index));
      if (which < 2 && product.operation.compute_type == kComputeTf32) {
        values.back() = rounded_to_tf32(static_cast<float>(values.back()));
      }
    }
  }
  return values;
}

/// Nothing promises that the library's ReLU keeps a NaN, so this one does not.
template <typename Sum>
Sum activated(Sum x, uint32_t epilogue) {
  if ((epilogue & kGelu) != 0) {
    const Sum scale = std::sqrt(2 / std::numbers::pi);
    return x / 2 * (1 + std::tanh(scale * (x + Sum(0.044715) * x * x * x)));
  }
  return (epilogue & kRelu) != 0 ? std::fmax(x, Sum(0)) : x;
}

template <typename Sum>
void multiply_member(const Product& product, int64_t member, Device& device) {
  const Operation& operation = product.operation;
  const Layout& d = product.layouts[3];
  const auto a = packed<Sum>(product, 0, operation.transposes_a, member, device);
  const auto b = packed<Sum>(product, 1, operation.transposes_b, member, device);
  const auto c = product.beta != 0 ? packed<Sum>(product, 2, false, member, device)
                                   : std::vector<Sum>(d.rows * d.columns);
  std::byte* bias = (operation.epilogue & kBias) != 0
                        ? device.bytes_at(operation.bias, d.rows * element_bytes(d.type))
                        : nullptr;
  std::byte* result = device.bytes_at(product.addresses[3], reach_in_bytes(d));
  const int64_t terms = a.size() / d.rows;
  for (int64_t column = 0; column < d.columns; ++column) {
    std::vector<Sum> sums(d.rows);
    for (int64_t term = 0; term < terms; ++term) {
      for (int64_t row = 0; row < d.rows; ++row) {
        sums[row] += a[term * d.rows + row] * b[column * terms + term];
      }
    }
    for (int64_t row = 0; row < d.rows; ++row) {
      Sum value = Sum(product.alpha) * sums[row] + Sum(product.beta) * c[column * d.rows + row];
      value += bias != nullptr ? Sum(load(bias, d.type, row)) : 0;
      store(result, d.type, member * d.batch_stride + column * d.leading + row,
            activated(value, operation.epilogue));
    }
  }
}

}  // namespace

int element_bytes(int type) { return type == kFloat64 ? 8 : type == kFloat32 ? 4 : 2; }

void check_sizes(const Product& product) {
  const auto& [a, b, c, d] = product.layouts;
  for (const Layout& layout : product.layouts) {
    require(layout.rows > 0 && layout.columns > 0, Code::InvalidValue, "a matrix is empty");
    require(layout.leading >= layout.rows, Code::InvalidValue,
            "a leading dimension is less than the number of rows");
    require(layout.batch > 0 && layout.batch == d.batch, Code::InvalidValue, "batches differ");
  }
  const View left = view_of(a, product.operation.transposes_a);
  const View right = view_of(b, product.operation.transposes_b);
  require(left.columns == right.rows && left.rows == d.rows && right.columns == d.columns &&
              c.rows == d.rows && c.columns == d.columns,
          Code::InvalidValue, "the sizes of the matrices disagree");
  require(d.batch == 1 || d.batch_stride != 0, Code::InvalidValue, "the results overlap");
}

bool is_supported(const Product& product) {
  const auto& [a, b, c, d] = product.layouts;
  const Operation& operation = product.operation;
  const bool is_double = a.type == kFloat64;
  const bool widens = element_bytes(a.type) == 2 && d.type == kFloat32;
  constexpr std::array kEpilogues{kNoEpilogue, kRelu, kBias, kBiasRelu, kGelu, kBiasGelu};
  const auto fits = [](const Layout& layout) {
    return std::max({layout.rows, layout.columns, layout.leading}) <= INT_MAX &&
           layout.batch_stride >= 0;
  };
  // Which epilogues go with a wider result differs between versions, so none does here.
  return a.type == b.type && c.type == d.type && (a.type == d.type || widens) &&
         (operation.compute_type == (is_double ? kComputeFloat64 : kComputeFloat32) ||
          (operation.compute_type == kComputeTf32 && a.type == kFloat32)) &&
         operation.scale_type == (is_double ? kFloat64 : kFloat32) &&
         std::ranges::count(kEpilogues, operation.epilogue) != 0 &&
         (!widens || operation.epilogue == kNoEpilogue) &&
         std::ranges::all_of(product.layouts, fits);
}

void multiply(const Product& product, Device& device) {
  const auto overlaps_result = [&](int which) {
    const auto& [operation, layouts, addresses, alpha, beta] = product;
    return addresses[which] < addresses[3] + reach_in_bytes(layouts[3]) &&
           addresses[3] < addresses[which] + reach_in_bytes(layouts[which]);
  };
  require(!overlaps_result(0) && !overlaps_result(1), Code::IllegalAddress,
          "a product overlaps one of its operands");
  for (int64_t member = 0; member < product.layouts[3].batch; ++member) {
    const bool is_double = product.operation.compute_type == kComputeFloat64;
    (is_double ? multiply_member<double> : multiply_member<float>)(product, member, device);
  }
}

}  // namespace frit::simulator
