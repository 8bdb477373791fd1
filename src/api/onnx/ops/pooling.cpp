/// Poolings, whose padding may differ between the two ends of an axis.

#include <array>
#include "api/onnx/ops/products.h"
#include "api/ops/primitive.h"
#include "frit/ops/creation.h"
#include "frit/ops/elementwise.h"
#include "frit/ops/indexing.h"
#include "frit/ops/reduction.h"
#include "frit/ops/shape.h"

namespace frit::api::onnx {
namespace {

class Pooling {
 public:
  explicit Pooling(Call& c)
      : slides_(slides_of(c, c[0], c.sizes(1, "kernel_shape"))), given_(slides_) {
    if (slides_.empty()) {
      fail("the kernel has no axes");
    }
    for (int axis = 2; Slide& slide : slides_) {
      const Dim inner = slide.before + c[0].size(axis++);
      if (c.flag("ceil_mode")) {  // A last window may hang over the end, but starts before the
                                  // padding.
        const Dim steps = min((inner + slide.after - slide.reach() - 2) / slide.stride + 1,
                              (inner - 1) / slide.stride);
        slide.after = steps * slide.stride + slide.reach() + 1 - inner;
      }
      within.push_back(-1 - static_cast<int>(within.size()));
    }
  }

  Tensor windows(const Tensor& x, const Scalar& fill) const {
    return windows_of({"pooling", rank()}, x, slides_, fill);
  }
  int rank() const { return static_cast<int>(slides_.size()); }

  /// How many elements of x each window holds, with or without those of the padding that was asked
  /// for.
  Tensor counts(const Tensor& x, bool with_padding) const {
    Tensor product = ones({}, DType::Int64);
    for (int axis = 0; axis < rank(); ++axis) {
      const Slide& slide = slides_[axis];
      const Dim extent = x.size(axis + 2);
      const Dim count = windows(x, 0).size(axis + 2);
      const Tensor place = positions(count, 1) * slide.stride +
                           positions(slide.size) * slide.dilation - slide.before;
      const Tensor held =
          with_padding ? place < extent + given_[axis].after : place >= 0 && place < extent;
      product = product * reshape(sum(held, 1), positions(count, rank() - 1 - axis).shape());
    }
    return product;
  }

  /// The axes within a window.
  std::vector<int> within;

 private:
  std::vector<Slide> slides_;
  std::vector<Slide> given_;
};

Results max_pool(Call& c) {
  const Pooling pooling(c);
  const DType dtype = c[0].dtype();
  const Tensor windows =
      pooling.windows(c[0], graph::from_bits(graph::identity_of(graph::Op::Maximum, dtype), dtype));
  const Tensor largest = max(windows, pooling.within);
  if (!c.wants(1)) {
    return largest;
  }
  Shape shape = c[0].shape();
  std::vector<int> order = graph::first_axes(shape.rank());
  if (c.flag("storage_order")) {
    std::reverse(shape.begin() + 2, shape.end());
    std::reverse(order.begin() + 2, order.end());
  }
  const Tensor places = flatten(
      pooling.windows(permute(reshape(arange(shape.numel()), shape), order), -1), -pooling.rank());
  const Tensor is_largest =
      eq(flatten(windows, -pooling.rank()), unsqueeze(largest, -1)) && places >= 0;
  return {largest,
          select(take_along_axis(places, argmax(is_largest.to(DType::Int8), -1, true), -1), -1, 0)};
}

Tensor widened(const Tensor& x) { return x.to(graph::compute_type(x.dtype())); }

Results average_pool(Call& c) {
  const Pooling pooling(c);
  const Tensor sums = sum(pooling.windows(widened(c[0]), 0), pooling.within);
  return (sums / pooling.counts(c[0], c.flag("count_include_pad")).to(sums.dtype()))
      .to(c[0].dtype());
}

Results norm_pool(Call& c) {
  const Pooling pooling(c);
  return vector_norm(pooling.windows(c[0], 0), static_cast<double>(c.integer("p", 2)),
                     pooling.within);
}

constexpr auto kOps = std::to_array<Op>({
    {"MaxPool", max_pool, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"},
    {"AveragePool", average_pool,
     "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
    {"LpPool", norm_pool, "auto_pad ceil_mode dilations kernel_shape p pads strides"},
});

}  // namespace

std::span<const Op> pooling_ops() { return kOps; }

}  // namespace frit::api::onnx
