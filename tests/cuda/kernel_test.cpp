/// Sizes that reach each mechanism of the GPU's kernels. The op table's are too small for most.

#include <set>

#include "api/tensor/handle.h"
#include "cuda/on_gpu.h"
#include "frit/frit.h"
#include "reference/reference.h"

namespace frit::test {
namespace {

using enum DType;
using In = const std::vector<Tensor>&;

/// What the simulator must see in the source of some kernel, or the row has lost its point.
constexpr std::string_view kAnything;
constexpr std::string_view kVectors = "uint4*";
constexpr std::string_view kVectorLoads = "const uint4";
constexpr std::string_view kShuffles = "__shfl_sync";
constexpr std::string_view kBarriers = "__syncthreads";
constexpr std::string_view kAtomicAdd = "atomicAdd";
constexpr std::string_view kAtomicSwap = "atomicCAS";

struct Row {
  std::string name;
  std::vector<Shape> shapes;
  Tensor (*apply)(In);
  std::string_view needs = kAnything;
  std::vector<DType> dtypes = {Float32};
  InputOptions options = {};
  /// Whether the last input holds indices into the first axis of the first.
  bool has_indices = false;
};

void PrintTo(const Row& row, std::ostream* stream) { *stream << row.name; }

constexpr InputOptions kWhole{.whole = true};

Row with_indices(const Shape& shape, Row row) {
  row.shapes.push_back(shape);
  row.has_indices = true;
  return row;
}

std::vector<Tensor> inputs_of(const Row& row, DType dtype) {
  std::vector<Tensor> inputs;
  for (const Shape& shape : row.shapes) {
    const bool is_index = row.has_indices && &shape == &row.shapes.back();
    inputs.push_back(
        is_index ? random_input(shape, Int64, {.low = 0, .high = row.shapes[0][0].value() - 1})
                 : random_input(shape, dtype, row.options));
  }
  return inputs;
}

enum class Sizes : uint8_t { Static, Symbolic, Bounded };

/// Eager evaluation would choose between the two by what earlier tests have run. Each length of an
/// axis becomes one symbol, but for the short ones, such as those of a window.
Tensor compiled_result(const Row& row, std::vector<Tensor> inputs, Sizes sizes) {
  constexpr int64_t kShortestSymbol = 11;
  std::vector<DynamicAxis> axes;
  for (int input = 0; input < std::ssize(inputs) && sizes != Sizes::Static; ++input) {
    for (int axis = 0; axis < row.shapes[input].rank(); ++axis) {
      if (const int64_t length = row.shapes[input][axis]; length >= kShortestSymbol) {
        axes.push_back({input, axis, "n" + std::to_string(length), 0,
                        sizes == Sizes::Bounded ? length : INT64_MAX});
      }
    }
  }
  inputs.resize(3, inputs[0]);
  const auto apply = [&](const Tensor& a, const Tensor& b, const Tensor& c) {
    return row.apply({a, b, c});
  };
  return compile(apply, axes)(inputs[0], inputs[1], inputs[2]);
}

template <ScatterReduce Reduce>
Tensor scattered(In x) {
  return scatter_reduce(x[0], 0, x[2], x[1], Reduce);
}

Tensor scaled_sum(In x) { return x[0] * 2 + x[1]; }
Tensor turned_sum(In x) { return transpose(x[0]) + x[1]; }
Tensor row_sums(In x) { return sum(x[0], -1); }
Tensor column_sums(In x) { return sum(x[0], 0); }
Tensor row_softmax(In x) { return softmax(x[0]); }
Tensor row_scan(In x) { return cumsum(x[0], -1); }
Tensor row_order(In x) { return argsort(x[0]); }
Tensor product(In x) { return matmul(x[0], x[1]); }

Tensor diffused(In x) {
  Tensor u = x[0];
  for (int step = 0; step < 3; ++step) {
    u = pad(u, {1, -1}) + pad(u, {-2, 2}) + pad(u, {0, 0, 1, -1}) + pad(u, {0, 0, -1, 1}) - u;
  }
  return u;
}

std::vector<Row> maps() {
  const std::vector widths{Int8, BFloat16, Float32, Float64};
  return {
      {"WholeVectors", {{64, 256}, {256}}, scaled_sum, kVectors, widths},
      {"Tail", {{20003}, {20003}}, scaled_sum, kVectors, widths},
      {"OddRows", {{67, 131}, {67, 1}}, scaled_sum},
      {"UnalignedInputs",
       {{9000}, {9000}},
       scaled_sum,
       kAnything,
       {Float16, Float32},
       {.striding = Striding::Unaligned}},
      {"UnalignedView",
       {{40, 256}},
       [](In x) { return slice(x[0], 1, 1, 253) - slice(pending(x[0]), 1, 4); }},
      {"Transpose", {{130, 200}, {200, 130}}, turned_sum, kBarriers, {Int8, Float16, Float32}},
      {"ChannelsLast",
       {{2, 40, 9, 16}},
       [](In x) { return contiguous(permute(pending(x[0]), {0, 2, 3, 1})); }},
      {"PaddingAndJoin",
       {{50, 100}, {52, 31}},
       [](In x) { return concat({pad(x[0], {3, 2, 1, 1}, 7), x[1]}, 1); }},
      {"Stencils",
       {{1, 1, 70, 90}},
       [](In x) { return max_pool2d(avg_pool2d(x[0], 3, 1, 1), 3, 1, 1); }},
      {"StepsOfAStencil", {{40, 1000}}, diffused, kVectorLoads, {BFloat16, Float32}},
      with_indices({300}, {"Gather", {{50, 64}}, [](In x) { return embedding(x[1], x[0]) + 1; }}),
      {"ScalarsOfTheHost", {{1000}}, [](In x) { return x[0] * tensor(1.5F) + arange(1000); }},
  };
}

std::vector<Row> reductions() {
  return {
      {"ShortRows", {{3001, 3}}, row_sums},
      {"RowsOfAWarp", {{301, 100}}, row_sums, kShuffles, {Int32, BFloat16, Float32, Float64}},
      {"RowsOfABlock", {{5, 4099}}, row_sums, kBarriers, {Int64, Float32}, kWhole},
      {"SplitRows", {{2, 70001}}, row_sums, kBarriers, {Float32}, kWhole},
      {"Columns", {{600, 132}}, column_sums, kAnything, {Float16, Float32}, kWhole},
      {"FewLongColumns", {{30011, 3}}, column_sums, kAnything, {Float32}, kWhole},
      {"Channels", {{6, 10, 33, 20}}, [](In x) { return max(x[0], {0, 2, 3}); }},
      {"FirstOfEqualMaxima",
       {{3, 20001}},
       [](In x) { return argmax(x[0], -1); },
       kShuffles,
       {Int8, Float32, Float64},
       kWhole},
      {"SoftmaxInRegisters", {{37, 1000}}, row_softmax, kShuffles, {BFloat16, Float32}},
      {"SoftmaxOfLongRows", {{12, 11999}}, row_softmax, kBarriers},
      {"SoftmaxOfColumns", {{200, 70}}, [](In x) { return softmax(x[0], 0); }},
      {"LayerNorm",
       {{21, 768}, {768}, {768}},
       [](In x) { return layer_norm(x[0], x[1], x[2]); },
       kShuffles,
       {Float16, Float32}},
      {"RowsAndColumns", {{150, 260}}, [](In x) { return sum(x[0] - max(x[0], 1, true), 0); }},
  };
}

std::vector<Row> ordered() {
  return {
      {"ScanOfRows", {{41, 300}}, row_scan, kShuffles, {Int32, Float16, Float32}, kWhole},
      {"LongScan", {{40001}}, row_scan, kBarriers, {Int64, Float32}, kWhole},
      {"ScanOfColumns", {{300, 41}}, [](In x) { return cummax(x[0], 0); }},
      {"SortOfRows",
       {{9, 200}},
       row_order,
       kBarriers,
       {Int8, Float32, Float64},
       {.special_share = 0.1}},
      {"LongSort", {{9001}}, row_order, kBarriers},
      {"LargestOfColumns", {{300, 5}}, [](In x) { return topk(x[0], 7, 0).values; }},
      with_indices({2000, 9}, {"ScatterSums",
                               {{7, 9}, {2000, 9}},
                               scattered<ScatterReduce::Sum>,
                               kAtomicAdd,
                               {Int32, Int64, Float32, Float64},
                               kWhole}),
      with_indices({5000}, {"ScatterMaxima",
                            {{301}, {5000}},
                            scattered<ScatterReduce::Max>,
                            kAtomicSwap,
                            {Int8, Float16, Float32, Float64}}),
      with_indices({3000}, {"LastWriteOfAScatterWins",
                            {{40, 16}, {3000, 16}},
                            [](In x) { return index_put(x[0], {x[2]}, x[1]); }}),
  };
}

std::vector<Row> contractions() {
  return {
      {"RaggedProduct",
       {{70, 45}, {45, 37}},
       product,
       kBarriers,
       {Int32, BFloat16, Float32, Float64}},
      {"BatchOfProducts", {{5, 20, 16}, {5, 16, 24}}, product, kBarriers},
      {"LongProduct", {{8, 3000}, {3000, 9}}, product, kAnything, {Float32}, kWhole},
      {"OneRow", {{1, 300}, {300, 520}}, product},
      {"OneColumn", {{520, 300}, {300, 1}}, product},
      {"PrologueAndEpilogue",
       {{48, 40}, {56, 40}, {56}},
       [](In x) { return tanh(linear(abs(x[0]), x[1], x[2])); },
       kBarriers},
      {"Attention",
       {{2, 33, 16}, {2, 33, 16}, {2, 33, 16}},
       [](In x) { return scaled_dot_product_attention(x[0], x[1], x[2], {}, 0, true); }},
      {"Convolution",
       {{2, 5, 14, 13}, {18, 5, 3, 3}, {18}},
       [](In x) { return relu(conv2d(x[0], x[1], x[2], 1, 1)); },
       kBarriers,
       {Float16, Float32}},
      {"DepthwiseConvolution",
       {{2, 6, 21, 20}, {6, 1, 3, 3}},
       [](In x) { return conv2d(x[0], x[1], {}, 2, 1, 1, 6); }},
      {"TransposedConvolution",
       {{1, 8, 7, 9}, {8, 10, 3, 3}},
       [](In x) { return conv_transpose2d(x[0], x[1], {}, 2); }},
  };
}

class Kernels : public OnGpu, public testing::WithParamInterface<Row> {
 protected:
  static std::string mismatch(DType dtype, Sizes sizes) {
    const std::vector<Tensor> inputs = inputs_of(GetParam(), dtype);
    const Estimates expected =
        reference_values(std::array{api::node_of(GetParam().apply(inputs))})[0];
    return describe_mismatch(expected, api::peek(compiled_result(GetParam(), inputs, sizes)));
  }
};

TEST_P(Kernels, MatchTheReference) {
  const Row& row = GetParam();
  for (const int ordinal : std::set{0, last_gpu().ordinal}) {
    const ScopedSettings settings({.device = Device::cuda(ordinal)});
    for (const DType dtype : row.dtypes) {
      EXPECT_EQ(mismatch(dtype, Sizes::Static), "") << "on " << default_device();
    }
  }
  if (simulator != nullptr) {
    EXPECT_NE(launched_source.find(row.needs), std::string::npos) << "no kernel has " << row.needs;
  }
}

TEST_P(Kernels, MatchTheReferenceWithSymbolicSizes) {
  for (const int ordinal : std::set{0, last_gpu().ordinal}) {
    const ScopedSettings settings({.device = Device::cuda(ordinal)});
    const DType dtype = ordinal == 0 ? GetParam().dtypes.back() : GetParam().dtypes.front();
    EXPECT_EQ(mismatch(dtype, Sizes::Symbolic), "") << "on " << default_device();
  }
}

/// Each size is the greatest of its range, from which the width of the indices follows.
TEST_P(Kernels, MatchTheReferenceWithBoundedSizes) {
  const ScopedSettings settings({.device = last_gpu()});
  EXPECT_EQ(mismatch(GetParam().dtypes.front(), Sizes::Bounded), "");
}

INSTANTIATE_TEST_SUITE_P(Maps, Kernels, testing::ValuesIn(maps()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Reductions, Kernels, testing::ValuesIn(reductions()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Ordered, Kernels, testing::ValuesIn(ordered()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Contractions, Kernels, testing::ValuesIn(contractions()),
                         testing::PrintToStringParamName());

std::vector<Row> library_products() {
  const std::vector floats{Float16, BFloat16, Float32, Float64};
  const std::vector<Shape> layer{{200, 136}, {168, 136}, {168}};
  const InputOptions small{.low = -1, .high = 1, .whole = true};
  const auto row = [&](std::string name, std::vector<Shape> shapes, Tensor (*apply)(In),
                       std::vector<DType> dtypes = {Float32}, Striding striding = {}) {
    Row made{std::move(name), std::move(shapes), apply, kAnything, std::move(dtypes), small};
    made.options.striding = striding;
    return made;
  };
  return {
      row("Plain", {{200, 136}, {136, 168}}, product, floats),
      row("ColumnMajor", {{200, 136}, {136, 168}}, product, {Float32}, Striding::ColumnMajor),
      row("Gapped", {{200, 136}, {136, 168}}, product, {Float32}, Striding::Gapped),
      row("OddAndUnaligned", {{201, 135}, {135, 167}}, product, {Float16, Float32},
          Striding::Unaligned),
      row("Batched", {{3, 100, 136}, {3, 136, 120}}, product),
      row("SharedLeftOperand", {{100, 136}, {3, 136, 120}}, product),
      row("TransposedResult", {{200, 136}, {136, 168}},
          [](In x) { return contiguous(transpose(product(x))); }),
      row(
          "Bias", layer, [](In x) { return linear(x[0], x[1], x[2]); }, floats),
      row("BiasAndRelu", layer, [](In x) { return relu(linear(x[0], x[1], x[2])); },
          {BFloat16, Float32}),
      row("BiasAndGelu", layer, [](In x) { return gelu(linear(x[0], x[1], x[2]), "tanh"); }),
      row("ExactGelu", layer, [](In x) { return gelu(linear(x[0], x[1], x[2])); }),
      row("KernelsOnBothSides", layer, [](In x) { return softmax(linear(abs(x[0]), x[1], x[2])); }),
      row("WideConvolution", {{2, 16, 16, 16}, {64, 16, 3, 3}},
          [](In x) { return conv2d(x[0], x[1], {}, 1, 1); }, {BFloat16}),
  };
}

class LibraryProducts : public OnGpu, public testing::WithParamInterface<Row> {};

/// These are too large for the reference evaluator. Their sums are small whole numbers, and exact.
TEST_P(LibraryProducts, AgreeWithTheCpu) {
  const Row& row = GetParam();
  for (const DType dtype : row.dtypes) {
    const std::vector<Tensor> inputs = inputs_of(row, dtype);
    std::vector<Tensor> on_cpu(inputs.size());
    std::ranges::transform(inputs, on_cpu.begin(), [](auto& x) { return x.to(Device::cpu()); });
    const Tensor expected = row.apply(on_cpu);
    const int64_t before = simulator != nullptr ? simulator->library_products : 0;
    for (const Sizes sizes : {Sizes::Static, Sizes::Symbolic}) {
      EXPECT_THAT(compiled_result(row, inputs, sizes), IsCloseTo(expected, 1e-5)) << dtype;
    }
    if (simulator != nullptr) {
      EXPECT_EQ(simulator->library_products - before, 2) << dtype;
    }
  }
}
INSTANTIATE_TEST_SUITE_P(Table, LibraryProducts, testing::ValuesIn(library_products()),
                         testing::PrintToStringParamName());

/// The second simulated device has so small a cache that these scores count as huge.
TEST_F(LibraryProducts, GiveWayToAStreamOfLongAttention) {
  const Device device = Device::cuda(simulator != nullptr ? 1 : 0);
  const int64_t heads = simulator != nullptr ? 1 : 64;
  const Tensor x = random_input({3, heads, 1501, 8}).to(Device::cpu());
  const auto attend = [](const Tensor& all) {
    return scaled_dot_product_attention(all[0], all[1], all[2], std::nullopt, 0, true);
  };
  const Tensor on_gpu = x.to(device);
  eval(on_gpu);
  const Tensor y = attend(on_gpu);
  EXPECT_THAT(explain(y), testing::HasSubstr("carried"));
  EXPECT_THAT(y, IsCloseTo(attend(x), 1e-5));

  // The first value is hidden from most queries, but zero times NaN still shows.
  const auto windowed = [](const Tensor& all) {
    const Tensor is_near = arange(1501) > unsqueeze(arange(1501), 1) - 300;
    const Tensor values = slice_update(all[2], NAN, {0, 0, 1}, {1, 1, 2});
    return scaled_dot_product_attention(all[0], all[1], values, is_near);
  };
  const Tensor careful = windowed(on_gpu);
  EXPECT_THAT(explain(careful), testing::HasSubstr("no shortcuts"));
  EXPECT_THAT(careful, IsCloseTo(windowed(x), 1e-5));
  EXPECT_THAT(sum(isnan(careful)), HasValues({1501}));
}

TEST_F(LibraryProducts, KeepNanThroughARelu) {
  const Tensor x = pad(random_input({199, 136}), {0, 0, 1, 0}, NAN);
  const Tensor y = relu(matmul(x, random_input({136, 168})));
  eval(y);
  EXPECT_THAT(sum(isnan(y)), HasValues({168}));
}

}  // namespace
}  // namespace frit::test
