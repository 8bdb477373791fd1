// What the fusion rule and the emitter make of programs for a GPU, at the sizes of real models.
// tests/cuda checks the values.

#include <frit/frit.h>
#include <cmath>
#include <numbers>

#include <algorithm>

#include "codegen/executable.h"
#include "codegen/gpu/cuda/emit.h"
#include "support/schedules.h"
#include "support/support.h"

namespace frit::test {
namespace {

using codegen::Launch;
using testing::HasSubstr;
using testing::Not;
using testing::SizeIs;

const schedule::Gpu kGpu;

std::vector<Launch> launches_of(const Tensor& tensor) {
  return codegen::generate(schedule_of({tensor}, {.gpu = kGpu})).launches;
}

std::string source_of(const Launch& launch,
                      codegen::cuda::Pointers pointers = codegen::cuda::Pointers::AlignedTo16) {
  return codegen::cuda::emit_cuda(launch.kernel, pointers);
}

Tensor input(const Shape& shape, DType dtype = DType::Float32) { return placeholder(shape, dtype); }

/// The bytes that each block loads from its arguments, in a kernel that has no loop.
int64_t bytes_loaded(const codegen::Kernel& kernel) {
  int64_t bytes = 0;
  for (const int id : kernel.regions[0]) {
    const codegen::Instruction& each = kernel.instructions[id];
    EXPECT_FALSE(is_control(each.code));
    if (each.code == codegen::Code::Load &&
        kernel.buffers[each.immediate].argument != codegen::BufferDeclaration::kScratch) {
      bytes += size_of(each.type.dtype) * each.type.lanes * kernel.threads;
    }
  }
  return bytes;
}

TEST(Gpu, AMapMovesSixteenBytesAtATimeWithNarrowIndices) {
  for (const DType dtype : {DType::Float32, DType::BFloat16}) {
    const auto launches = launches_of(gelu(input({16384, 4096}, dtype) + input({4096}, dtype)));
    ASSERT_THAT(launches, SizeIs(1));
    EXPECT_THAT(source_of(launches[0]), AllOf(HasSubstr("= *(uint4*)"), HasSubstr("= make_uint4("),
                                              Not(HasSubstr("long long"))));
    EXPECT_THAT(source_of(launches[0], codegen::cuda::Pointers::Unaligned),
                Not(HasSubstr("uint4")));
  }
}

TEST(Gpu, IndicesWidenWhereATensorNeedsIt) {
  EXPECT_THAT(source_of(launches_of(input({3 << 20, 1024}) * 2)[0]), HasSubstr("const long long"));
}

TEST(Gpu, SoftmaxAndNormsReadTheirInputOnceFromRegisters) {
  for (const int64_t columns : {64, 1024, 8192}) {
    const Tensor x = input({65536, columns});
    const Tensor centred = x - mean(x, -1, true);
    for (const Tensor& y : {softmax(x, -1), centred / sqrt(mean(square(centred), -1, true))}) {
      const auto launches = launches_of(y);
      ASSERT_THAT(launches, SizeIs(1)) << columns;
      EXPECT_EQ(bytes_loaded(launches[0].kernel) * launches[0].tasks, x.numel() * 4) << columns;
    }
  }
}

TEST(Gpu, ALongRowIsReadOnceIntoSharedMemory) {
  const auto launches = launches_of(logsumexp(input({4096, 32000}), -1));
  ASSERT_THAT(launches, SizeIs(1));
  EXPECT_GE(launches[0].scratch.bytes, 32000 * 4);
  EXPECT_LT(launches[0].bytes, 1.01 * 4096 * 32000 * 4);
}

TEST(Gpu, FewLongRunsAreSplitOverAllMultiprocessors) {
  const Tensor x = input({2, 1 << 22});
  for (const Tensor& y : {sum(x, 1), sum(reshape(x, {1 << 17, 64}), 0), cumsum(x, 1),
                          argsort(slice(x, 1, 0, 1 << 19), 1)}) {
    EXPECT_GE(std::ranges::max(launches_of(y), {}, &Launch::bytes).workers, kGpu.multiprocessors);
  }
}

TEST(Gpu, ATransposeGoesThroughSharedMemory) {
  const auto launches = launches_of(input({4096, 4096}) + transpose(input({4096, 4096})));
  ASSERT_THAT(launches, SizeIs(1));
  EXPECT_THAT(source_of(launches[0]), AllOf(HasSubstr("__shared__"), HasSubstr("__syncthreads")));
}

TEST(Gpu, ALibraryTakesLargeProductsWithTheirEpilogues) {
  const auto product_of = [](DType dtype, const std::function<Tensor(const Tensor&)>& activation) {
    const auto launches = launches_of(activation(
        linear(input({8, 512, 768}, dtype), input({3072, 768}, dtype), input({3072}, dtype))));
    const schedule::MatrixProduct product = launches[0].product.value();
    EXPECT_TRUE(product.has_bias);
    EXPECT_EQ(product.result_dtype, dtype);
    return std::pair(product.activation, launches.size());
  };
  using enum schedule::Activation;
  const auto tanh_gelu = [](const Tensor& x) { return gelu(x, "tanh"); };
  EXPECT_EQ(product_of(DType::BFloat16, std::identity()), std::pair(None, size_t{1}));
  EXPECT_EQ(product_of(DType::Float32, tanh_gelu), std::pair(TanhGelu, size_t{1}));
  EXPECT_EQ(product_of(DType::BFloat16, relu), std::pair(None, size_t{2}));
}

TEST(Gpu, TheLibrarysGeluIsFoundByWhatItComputes) {
  const auto is_gelu = [](const std::function<Tensor(const Tensor&)>& function) {
    const auto launches = launches_of(function(matmul(input({512, 768}), input({768, 512}))));
    return launches[0].product.value().activation == schedule::Activation::TanhGelu;
  };
  const auto u = [](const Tensor& x, double cubic = 0.044715) {
    return (x + x * x * x * cubic) * std::sqrt(2 / std::numbers::pi);
  };
  EXPECT_TRUE(is_gelu([&](const Tensor& x) { return x * 0.5 * (tanh(u(x)) + 1); }));
  EXPECT_TRUE(is_gelu([&](const Tensor& x) { return (tanh(u(x)) * 0.5 + 0.5) * x; }));
  EXPECT_TRUE(is_gelu([&](const Tensor& x) { return sigmoid(u(x) * 2) * x; }));
  EXPECT_FALSE(is_gelu([&](const Tensor& x) { return sigmoid(u(x, 0.0447) * 2) * x; }));
  EXPECT_FALSE(is_gelu([&](const Tensor& x) { return sigmoid(u(x) * 2); }));
  EXPECT_FALSE(is_gelu([&](const Tensor& x) { return x * (tanh(u(x)) + 1) * 0.5; }));  // overflows
  EXPECT_FALSE(is_gelu([&](const Tensor& x) { return clamp(gelu(x, "tanh"), -1, 1e6); }));
  EXPECT_FALSE(is_gelu([&](const Tensor& x) { return silu(x); }));
}

TEST(Gpu, SymbolicSizesAreTakenToBeLarge) {
  const Dim rows = size_symbol("rows", 2);
  const Dim columns = size_symbol("columns", 2);
  const Tensor x = input({rows, columns});
  const Tensor y = input({columns, rows});
  EXPECT_TRUE(launches_of(matmul(x, y))[0].product);
  const auto launches = launches_of(x + transpose(y));
  ASSERT_THAT(launches, SizeIs(1));
  EXPECT_THAT(source_of(launches[0]), HasSubstr("__shared__"));
}

TEST(Gpu, TilesStaySmallHoweverManyAxesAreSymbolic) {
  const Dim n = size_symbol("n", 2);
  const Dim m = size_symbol("m", 2);
  const Tensor x = input({n, m, n, m});
  for (const Tensor& y : {permute(x, {2, 3, 0, 1}) + x, maximum(x, input({n, m}))}) {
    const schedule::Schedule planned = schedule_of({y}, {.gpu = kGpu});
    ASSERT_THAT(planned.clusters, SizeIs(1));
    Dim points = 1;
    for (const schedule::TileAxis& axis : planned.clusters[0].axes) {
      points *= axis.size;
    }
    EXPECT_LE(points.value(), 128 * 128);
  }
}

TEST(Gpu, ConvolutionsAndSmallProductsAreGeneratedAndFused) {
  for (const Tensor& y : {relu(conv2d(input({32, 64, 56, 56}), input({64, 64, 3, 3}))),
                          tanh(matmul(input({16, 32, 48}), input({16, 48, 40})))}) {
    const auto launches = launches_of(y);
    ASSERT_THAT(launches, SizeIs(1));
    EXPECT_FALSE(launches[0].product);
  }
}

TEST(Gpu, AnIndexThatIsClampedNeedsNoReport) {
  const Tensor index = input({100}, DType::Int64);
  const auto checks = [](const Tensor& indices) {
    const Tensor rows = index_select(input({10, 8}), 0, indices);
    return codegen::generate(schedule_of({rows}, {.gpu = kGpu})).checks.size();
  };
  EXPECT_EQ(checks(minimum(maximum(index, 0), 9)), 0);
  EXPECT_EQ(checks(minimum(maximum(index, 0), 10)), 1);
}

}  // namespace
}  // namespace frit::test
