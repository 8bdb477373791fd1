// tensor([[ 1.5000, -2.0000],
//         [ 0.2500, 10.0000]], dtype=float32)
#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <ostream>

#include "api/tensor/handle.h"
#include "frit/tensor.h"
#include "graph/ir/dtype.h"
#include "graph/ir/fail.h"

namespace frit {
namespace {

constexpr std::string_view kOpening = "tensor(";
constexpr size_t kLineWidth = 80;
/// Above this many elements, only the ends of each long axis show. Both numbers are NumPy's.
constexpr int64_t kMostShownInFull = 1000;
constexpr int64_t kShownAtEachEnd = 3;
/// Stands for the positions that are left out.
constexpr int64_t kGap = -1;

using Positions = std::vector<int64_t>;

bool is_abridged(const Shape& shape, const Dim& extent) {
  return shape.numel() > kMostShownInFull && extent > 2 * kShownAtEachEnd;
}

Positions shown_positions(const Shape& shape, const Dim& extent) {
  Positions positions;
  for (int64_t position = 0; position < extent; ++position) {
    if (position == kShownAtEachEnd && is_abridged(shape, extent)) {
      positions.push_back(kGap);
      position = extent - kShownAtEachEnd;
    }
    positions.push_back(position);
  }
  return positions;
}

/// The elements that show, in row-major order.
std::vector<Scalar> shown_values(const Tensor& tensor, const std::vector<Positions>& shown) {
  Positions offsets{0};
  for (int axis = 0; axis < tensor.ndim(); ++axis) {
    const int64_t stride = tensor.strides()[axis];
    for (const int64_t outer : std::exchange(offsets, {})) {
      for (const int64_t position : shown[axis]) {
        if (position != kGap) {
          offsets.push_back(outer + position * stride);
        }
      }
    }
  }
  const auto* data = static_cast<const std::byte*>(tensor.raw_data());
  const int64_t width = size_of(tensor.dtype());
  std::vector<Scalar> values;
  for (const int64_t offset : offsets) {
    graph::Bits bits = 0;
    std::memcpy(&bits, data + offset * width, width);
    values.push_back(graph::from_bits(bits, tensor.dtype()));
  }
  return values;
}

enum class Notation : uint8_t { Whole, Decimal, Scientific };

/// One notation serves all the floats, so that their points line up.
Notation notation_for(const std::vector<Scalar>& values) {
  double smallest = std::numeric_limits<double>::infinity();
  double largest = 0;
  bool all_whole = true;
  for (const Scalar& value : values) {
    const double magnitude = std::abs(value.to<double>());
    if (std::isfinite(magnitude) && magnitude != 0) {
      smallest = std::min(smallest, magnitude);
      largest = std::max(largest, magnitude);
      all_whole = all_whole && magnitude == std::floor(magnitude);
    }
  }
  if (all_whole && largest < 1e8) {
    return Notation::Whole;
  }
  const bool suits_four_decimals = smallest >= 1e-4 && largest >= 1e-2 && largest < 1e8;
  return suits_four_decimals ? Notation::Decimal : Notation::Scientific;
}

std::string format_value(const Scalar& value, Notation notation) {
  if (!value.is_floating()) {
    return value.is_bool() ? fmt::to_string(value.to<bool>()) : fmt::to_string(value.to<int64_t>());
  }
  const auto number = value.to<double>();
  if (!std::isfinite(number)) {
    return std::isnan(number) ? "nan" : fmt::to_string(number);
  }
  if (notation == Notation::Whole) {
    return fmt::format("{:.0f}.", number);
  }
  return notation == Notation::Decimal ? fmt::format("{:.4f}", number)
                                       : fmt::format("{:.4e}", number);
}

/// Lays the shown elements out in nested brackets.
class Printer {
 public:
  explicit Printer(const Tensor& tensor) {
    for (const Dim& extent : tensor.shape()) {
      shown_.push_back(shown_positions(tensor.shape(), extent));
    }
    const std::vector<Scalar> values = shown_values(tensor, shown_);
    const Notation notation = notation_for(values);
    for (const Scalar& value : values) {
      cells_.push_back(format_value(value, notation));
      cell_width_ = std::max(cell_width_, cells_.back().size());
    }
    print_from(0);
  }

  const std::string& text() const { return text_; }

 private:
  void print_from(size_t axis) {
    if (axis == shown_.size()) {
      text_ += fmt::format("{:>{}}", cells_[next_cell_++], cell_width_);
      return;
    }
    text_ += '[';
    for (const int64_t position : shown_[axis]) {
      if (position != 0) {
        separate(axis);
      }
      if (position == kGap) {
        text_ += "...";
      } else {
        print_from(axis + 1);
      }
    }
    text_ += ']';
  }

  /// Rows go on lines of their own, and each further axis adds a blank line.
  void separate(size_t axis) {
    text_ += ',';
    const size_t inner_axes = shown_.size() - axis - 1;
    if (inner_axes == 0 && text_.size() - line_start_ + cell_width_ + 2 <= kLineWidth) {
      text_ += ' ';
      return;
    }
    text_.append(std::max<size_t>(inner_axes, 1), '\n');
    line_start_ = text_.size();
    text_.append(kOpening.size() + axis + 1, ' ');
  }

  std::vector<Positions> shown_;
  std::vector<std::string> cells_;
  size_t cell_width_ = 0;
  size_t next_cell_ = 0;
  std::string text_{kOpening};
  size_t line_start_ = 0;
};

}  // namespace

std::string to_string(const Tensor& tensor) {
  eval(tensor);
  const Shape& shape = tensor.shape();
  if (shape.numel() == 0) {
    return fmt::format("{}[], shape={}, dtype={})", kOpening, shape, tensor.dtype());
  }
  const bool hides_shape =
      std::ranges::any_of(shape, [&](const Dim& extent) { return is_abridged(shape, extent); });
  return fmt::format("{}{}, dtype={})", Printer(api::in_host_memory(tensor)).text(),
                     hides_shape ? fmt::format(", shape={}", shape) : "", tensor.dtype());
}

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) {
  return stream << to_string(tensor);
}

}  // namespace frit
