#include "schedule/winograd.h"

#include <algorithm>

#include "graph/rewrite.h"
#include "graph/shape.h"
#include "schedule/cluster.h"

namespace frit::schedule {
namespace {

using graph::GraphWriter;
using graph::Instruction;
using graph::Op;

/// With fewer channels the transforms of the image and the result outweigh the products.
constexpr int64_t kLeastChannels = 48;
/// The weights grow to 16/9 of their size, which so many tiles must share. More must if each run
/// transforms them.
constexpr int64_t kLeastTiles = 36;
constexpr int64_t kLeastTilesIfVarying = 128;

bool slides_three(const Instruction& window, int axis) {
  return window.op == Op::Window && window.shape.back() == 3 && window.attributes.axes[0] == axis &&
         window.attributes.steps == std::vector<int64_t>{1, 1};
}

/// The [batch,] channels, height and width whose windows a Contract multiplies, or kAbsent.
template <typename AnyGraph>
int image_of(const AnyGraph& graph, const Instruction& contract) {
  if (contract.op != Op::Contract || contract.dtype != DType::Float32 ||
      contract.attributes.axes != std::vector{0, 3} ||
      graph[contract.operands[0]].shape.rank() != 4) {
    return kAbsent;
  }
  const Instruction& arranged = graph[contract.operands[1]];
  const bool has_batch = arranged.attributes.axes == std::vector{1, 4, 5, 0, 2, 3};
  if (arranged.op != Op::Permute ||
      !(has_batch || arranged.attributes.axes == std::vector{0, 3, 4, 1, 2})) {
    return kAbsent;
  }
  const Instruction& across = graph[arranged.operands[0]];
  const int height = has_batch ? 2 : 1;
  return slides_three(across, height + 1) && slides_three(graph[across.operands[0]], height)
             ? graph[across.operands[0]].operands[0]
             : kAbsent;
}

class Winograd {
 public:
  explicit Winograd(GraphWriter& writer) : writer_(writer) {}

  int convolve(int image, int weights, const Shape& result) {
    const Dim& height = result[result.rank() - 2];
    const Dim& width = result.back();
    const Dim batch = result.rank() == 4 ? result[1] : Dim(1);
    int v = reshape(with_channels_last(image), {batch, shape(weights)[1], height + 2, width + 2});
    v = padded_to(v, round_up(height, 2) + 2, round_up(width, 2) + 2);
    v = windows(windows(v, 2), 3);
    v = permute(transform_image(transform_image(v, 4), 5), {4, 5, 0, 2, 3, 1});
    // Turned as a plain matrix, the weights have vectors along the result's channels.
    const Dim channels = shape(weights)[1];
    int u = stored(permute(reshape(weights, {result[0], channels * 9}), {1, 0}));
    u = permute(reshape(u, {channels, 3, 3, result[0]}), {1, 2, 0, 3});
    u = transform_weights(transform_weights(u, 0), 1);
    Shape products = shape(v);
    products.back() = result[0];
    int y = view(Op::Contract, products, {v, u}, {.axes = {2, 1}});
    y = permute(transform_products(transform_products(y, 0), 1), {2, 3, 0, 4, 1, 5});
    // Readers would otherwise inline the transform, and the products would have to be in memory.
    y = stored(reshape(y, {batch, round_up(height, 2), round_up(width, 2), result[0]}));
    return reshape(permute(slice(slice(y, 1, 0, height), 2, 0, width), {3, 0, 1, 2}), result);
  }

 private:
  /// The same image, in memory in that order. Its padding is added afterwards, as a load that tests
  /// for edges cannot transpose.
  int with_channels_last(int image) {
    if (Instruction pad = writer_[image]; pad.op == Op::Pad) {
      pad.operands[0] = with_channels_last(pad.operands[0]);
      return writer_.add(std::move(pad));
    }
    const bool has_batch = shape(image).rank() == 4;
    const int turned =
        stored(permute(image, has_batch ? std::vector{0, 2, 3, 1} : std::vector{1, 2, 0}));
    return permute(turned, has_batch ? std::vector{0, 3, 1, 2} : std::vector{2, 0, 1});
  }

  int transform_image(int d, int axis) {
    Shape pairs = shape(d);
    pairs[axis] = 2;
    pairs.insert(pairs.begin() + axis + 1, 1);
    const int middle = reshape(slice(d, axis, 2, 2, -1), pairs);
    pairs[axis + 1] = 2;
    const int twice = reshape(view(Op::Expand, pairs, {middle}), shape(d));
    return add(d, scaled(twice, axis, {-1, 1, -1, -1}));
  }

  int transform_weights(int g, int axis) {
    return add(add(scaled(slice(g, axis, 0, 1), axis, {1, 0.5, 0.5, 0}),
                   scaled(slice(g, axis, 2, 1), axis, {0, 0.5, 0.5, 1})),
               scaled(slice(g, axis, 1, 1), axis, {0, 0.5, -0.5, 0}));
  }

  int transform_products(int m, int axis) {
    return add(add(slice(m, axis, 0, 2, 3), slice(m, axis, 1, 1)),
               scaled(slice(m, axis, 2, 1), axis, {1, -1}));
  }

  /// Times one factor for each position of an axis.
  int scaled(int x, int axis, const std::vector<double>& factors) {
    Shape along(std::vector<Dim>(shape(x).rank() - axis, 1));
    along[0] = std::ssize(factors);
    const int position = reshape(writer_.add(Op::Iota, DType::Int64, {along[0]}, {}), along);
    int factor = writer_.constant(factors.back(), DType::Float32);
    for (int64_t n = 0; n < std::ssize(factors); ++n) {
      if (factors[n] != factors.back()) {
        const int is_here =
            writer_.elementwise(Op::Equal, {position, writer_.constant(n, DType::Int64)});
        factor = writer_.elementwise(
            Op::Select, {is_here, writer_.constant(factors[n], DType::Float32), factor});
      }
    }
    return writer_.elementwise(Op::Mul, {x, factor});
  }

  int padded_to(int x, const Dim& height, const Dim& width) {
    const Shape padded{shape(x)[0], shape(x)[1], height, width};
    return padded == shape(x) ? x
                              : view(Op::Pad, padded, {x, writer_.constant(0, DType::Float32)},
                                     {.steps = {1, 1, 1, 1}, .offsets = {0, 0, 0, 0}});
  }

  int windows(int x, int axis) {
    Shape slid = shape(x);
    slid[axis] = slid[axis] / 2 - 1;
    slid.push_back(4);
    return view(Op::Window, slid, {x}, {.axes = {axis}, .steps = {2, 1}});
  }

  int slice(int x, int axis, int64_t start, const Dim& count, int64_t step = 1) {
    Shape part = shape(x);
    part[axis] = count;
    return view(Op::Slice, part, {x, writer_.constant(start, DType::Int64)},
                {.axes = {axis}, .steps = {step}});
  }

  int permute(int x, const std::vector<int>& axes) {
    Shape permuted;
    for (const int axis : axes) {
      permuted.push_back(shape(x)[axis]);
    }
    return view(Op::Permute, permuted, {x}, {.axes = axes});
  }

  int reshape(int x, const Shape& to) { return view(Op::Reshape, to, {x}); }
  int stored(int x) { return view(Op::Contiguous, shape(x), {x}); }
  int add(int a, int b) { return writer_.elementwise(Op::Add, {a, b}); }
  Shape shape(int x) const { return writer_[x].shape; }
  /// Of the first operand's dtype.
  int view(Op op, const Shape& to, const std::vector<int>& operands,
           const graph::Attributes& attributes = {}) {
    return writer_.add(op, writer_[operands[0]].dtype, to, operands, attributes);
  }

  GraphWriter& writer_;
};

bool pays(const Shape& weights, const Shape& result, bool has_constant_weights) {
  const Dim& height = result[result.rank() - 2];
  const Dim& width = result.back();
  if (!graph::is_constant(weights) || !height.is_constant() || !width.is_constant()) {
    return false;
  }
  const int64_t tiles = ceil_divide(height, 2).value() * ceil_divide(width, 2).value();
  const int64_t batch =
      result.rank() == 4 ? std::max<int64_t>(graph::lower_bound(result[1]), 1) : 1;
  // Half-empty tiles at the edges of a small image leave too little gain.
  return std::min(weights[0], weights[1]) >= kLeastChannels && 3 * tiles <= height * width &&
         batch * tiles >= (has_constant_weights ? kLeastTiles : kLeastTilesIfVarying);
}

bool is_constant(const graph::Graph& graph, int id) {
  while (graph::is_view(graph[id].op) ? graph[id].op != Op::Concat : graph[id].op == Op::Cast) {
    id = graph[id].operands[0];
  }
  return graph[id].op == Op::Buffer && graph.inputs[graph[id].attributes.bits].identity != 0;
}

}  // namespace

graph::Graph use_winograd(const graph::Graph& graph) {
  const auto suits = [&](const Instruction& contract) {
    return image_of(graph, contract) != kAbsent &&
           pays(graph[contract.operands[0]].shape, contract.shape,
                is_constant(graph, contract.operands[0]));
  };
  if (std::ranges::none_of(graph.instructions, suits)) {
    return graph;
  }
  auto original = graph.instructions.begin();
  return graph::rewrite(graph, [&](GraphWriter& writer, Instruction instruction) {
    return suits(*original++)
               ? Winograd(writer).convolve(image_of(writer, instruction), instruction.operands[0],
                                           instruction.shape)
               : writer.add(std::move(instruction));
  });
}

}  // namespace frit::schedule
