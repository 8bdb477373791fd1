#include "fuzz/graphs/layer_moves.h"

#include <algorithm>
#include <limits>
#include <map>
#include <ranges>

#include "graph/autodiff/gradient.h"
#include "graph/ir/build.h"
#include "graph/ir/shape.h"
#include "support/listing.h"

namespace frit::test {
namespace {

using namespace graph;

NodeRef binary(Op op, const NodeRef& a, const NodeRef& b) { return elementwise(op, {a, b}); }

NodeRef along_rows(Op combiner, const NodeRef& x) {
  Shape kept = x->shape;
  kept.back() = 1;
  return reshape(reduce(combiner, x, {-1}), kept);
}

/// True up to a diagonal, from one, in a band, or at random.
NodeRef any_mask(Draft& draft, const Dim& rows, const Dim& columns) {
  Dice& dice = draft.dice;
  const NodeRef ahead = binary(Op::Sub, iota(columns), reshape(iota(rows), {rows, 1}));
  const int64_t last = dice.one_of<int64_t>({0, 0, 0, -1, 5, columns - rows});
  const NodeRef up_to = binary(Op::LessEqual, ahead, constant(last, DType::Int64));
  const NodeRef from =
      binary(Op::Less, constant(last - draft.extent(columns) - 1, DType::Int64), ahead);
  return dice.percent(15) ? draft.input({dice.percent(50) ? rows : Dim(1), columns}, DType::Bool)
                          : dice.one_of({up_to, up_to, up_to, from, binary(Op::And, up_to, from)});
}

NodeRef altered(Draft& draft, NodeRef scores) {
  Dice& dice = draft.dice;
  const auto number = [&](double value) { return constant(value, scores->dtype); };
  scores = binary(Op::Mul, scores, number(dice.one_of({0.125, 0.125, 0.3, 1.0, 8.0, 8.0})));
  if (dice.percent(20)) {
    scores = binary(Op::Mul, elementwise(Op::Tanh, {scores}), number(5));
  }
  if (dice.percent(20)) {
    scores = binary(Op::Add, scores, draft.partner(scores->shape, scores->dtype));
  }
  if (dice.percent(30)) {
    return scores;
  }
  const NodeRef mask = any_mask(draft, scores->shape.end()[-2], scores->shape.back());
  const NodeRef fill = number(dice.percent(75) ? -std::numeric_limits<double>::infinity() : -1e4);
  return dice.percent(70)
             ? elementwise(Op::Select, {mask, scores, fill})
             : binary(Op::Add, scores, elementwise(Op::Select, {mask, number(0), fill}));
}

/// Of [batch, channels, height, width], padded by one, with 3 by 3 weights.
NodeRef convolved(const NodeRef& image, const NodeRef& weights, int64_t stride) {
  const NodeRef padded = pad(image, {{}, {}, {1, 1}, {1, 1}}, constant(0, image->dtype));
  const NodeRef windows = window(window(padded, 2, 3, stride), 3, 3, stride);
  return permute(contract(weights, windows, {{}, {}, {1, 2, 3}, {1, 4, 5}}), {1, 0, 2, 3});
}

/// Integers of up to 16 bits, as a file or a quantizer might give them.
NodeRef codes(Draft& draft, const Shape& shape) {
  Dice& dice = draft.dice;
  const auto any = [&](const Shape& of, DType dtype) {
    return draft.input(
        of, dtype,
        {.low = lowest_value(dtype).to<double>(), .high = highest_value(dtype).to<double>()});
  };
  const auto byte = [](int64_t value) { return constant(value, DType::UInt8); };
  const int kind = dice.below(100);
  if (kind < 40 && shape.back() % 2 == 0) {
    Shape half = shape;
    half.back() /= 2;
    half.insert(half.end(), dice.below(2), 1);
    const NodeRef bytes = any(half, DType::UInt8);
    const NodeRef low = reshape(
        concat({binary(Op::And, bytes, byte(15)), binary(Op::ShiftRight, bytes, byte(4))}, -1),
        shape);
    return kind < 25 ? low
                     : binary(Op::Or, low,
                              binary(Op::And, any(shape, DType::UInt8),
                                     byte(dice.one_of({16, 48, 112}))));
  }
  return kind < 55
             ? cast(draft.value_of(shape, DType::Int32), dice.one_of({DType::Int8, DType::UInt8}))
             : any(shape, dice.one_of({DType::Int8, DType::Int8, DType::UInt8, DType::UInt8,
                                       DType::Int16}));
}

/// Less a zero point for all, for each row, for each block, or none.
NodeRef centered(Draft& draft, const Shape& shape, DType dtype) {
  Dice& dice = draft.dice;
  Shape fewer = shape;
  std::fill(fewer.begin() + dice.between(1, shape.rank() - 1), fewer.end(), 1);
  const NodeRef wide = cast(codes(draft, shape), dtype);
  return dice.percent(45) ? wide
                          : binary(Op::Sub, wide,
                                   dice.percent(60) ? constant(dice.one_of({8, 16, 128, -3}), dtype)
                                                    : cast(draft.input(fewer, DType::Int8), dtype));
}

}  // namespace

NodeRef narrow_product(Draft& draft, const NodeRef& /*x*/) {
  Dice& dice = draft.dice;
  const int64_t blocks = dice.one_of({1, 2, 3, 8, 20});
  const int64_t block = dice.one_of({16, 32, 32, 32, 64, 18, 33});
  const int64_t room = 4 * draft.room({blocks, block});
  const auto extent = [&](std::initializer_list<int64_t> likely) {
    return std::clamp<int64_t>(dice.percent(70) ? dice.one_of(likely) : draft.extent(room), 1,
                               std::max<int64_t>(room, 1));
  };
  const Shape left{extent({1, 1, 2, 5, 8, 13, 40}), blocks, block};
  const Shape right{extent({16, 17, 48, 64, 100}), blocks, block};
  const auto scales = [&](const Shape& shape) {
    return cast(draft.input(shape, dice.one_of({DType::Float16, DType::Float32})), DType::Float32);
  };
  const ContractAxes all{{}, {}, {1, 2}, {1, 2}};
  switch (dice.below(5)) {
    case 0:
      return contract(
          draft.value_of(left, DType::Float32),
          binary(Op::Mul, centered(draft, right, DType::Float32), scales({right[0], blocks, 1})),
          all);
    case 1: {
      const auto halves = [&](const Shape& shape) {  // some of which are subnormal
        const NodeRef x = draft.input(shape, DType::BFloat16);
        return dice.percent(70)
                   ? x
                   : binary(Op::Mul, x,
                            constant(dice.one_of({0x1p-126, 0x1p-62, 0x1p100}), x->dtype));
      };
      const NodeRef x = halves({extent({30, 48}), blocks, block});
      return contract(x, halves(right), all);
    }
    case 2: {
      const NodeRef x = centered(draft, left, DType::Int32);
      return contract(x, centered(draft, right, DType::Int32), all);
    }
    case 3: {
      const NodeRef x = centered(draft, left, DType::Int32);
      NodeRef sums = cast(contract(x, centered(draft, right, DType::Int32), {{1}, {1}, {2}, {2}}),
                          DType::Float32);
      sums = binary(Op::Mul, sums, permute(scales({right[0], blocks, 1}), {1, 2, 0}));
      return reduce(Op::Add,
                    dice.percent(70) ? binary(Op::Mul, sums, scales({blocks, left[0], 1})) : sums,
                    {0});
    }
    default: {
      const int64_t channels = dice.one_of({3, 8, 16, 18});
      const Shape image{1, channels, dice.between(3, 9), dice.between(3, 9)};
      const Shape weights{dice.one_of({8, 32, 35}), channels, 3, 3};
      const bool is_float = dice.percent(30);
      const NodeRef x =
          is_float ? draft.input(image, DType::BFloat16) : centered(draft, image, DType::Int32);
      return convolved(
          x, is_float ? draft.input(weights, x->dtype) : centered(draft, weights, x->dtype),
          dice.between(1, 2));
    }
  }
}

NodeRef attention(Draft& draft, const NodeRef& x) {
  Dice& dice = draft.dice;
  NodeRef queries = is_floating(x->dtype) ? x : cast(x, DType::Float32);
  queries = x->shape.rank() > 1 ? queries : reshape(queries, {x->shape[0], 1});
  const int last = queries->shape.rank() - 1;
  if (queries->shape[last] > queries->shape[last - 1] && dice.percent(80)) {
    std::vector<int> axes = first_axes(last + 1);
    std::swap(axes[last], axes[last - 1]);
    queries = permute(queries, axes);
  }
  const std::vector<int> batch = first_axes(last - 1);
  const int64_t room = 3 * draft.room(Shape(queries->shape.begin(), queries->shape.end() - 1));
  Shape shape = queries->shape;
  if (shape[last - 1] > room || dice.percent(50)) {
    shape[last - 1] = std::max(draft.extent(room), draft.extent(room));
  }
  const NodeRef keys = draft.value_of(shape, queries->dtype);
  const NodeRef scores = altered(draft, contract(queries, keys, {batch, batch, {last}, {last}}));
  const NodeRef peak = along_rows(Op::Maximum, scores);
  const NodeRef weights = elementwise(Op::Exp, {binary(Op::Sub, scores, peak)});
  const NodeRef total = along_rows(Op::Add, weights);
  if (dice.percent(20)) {
    draft.keep(dice.one_of({binary(Op::Add, elementwise(Op::Log, {total}), peak), weights}));
  }

  shape[last] = dice.percent(50) ? shape[last] : Dim(draft.extent(64));
  // Beside a spike, a weight that is tiny or masked still counts.
  const InputOptions positive{.low = 0.5, .high = 2};
  const NodeRef values = dice.percent(50) ? draft.spiked_input(shape, queries->dtype, positive)
                                          : draft.input(shape, queries->dtype, positive);
  const ContractAxes axes{batch, batch, {last}, {last - 1}};
  return dice.percent(65) ? contract(binary(Op::Div, weights, total), values, axes)
                          : binary(Op::Div, contract(weights, values, axes), total);
}

NodeRef deep_convolution(Draft& draft, const NodeRef& x) {
  Dice& dice = draft.dice;
  const Shape shape{1, 48, dice.one_of({24, 25}), dice.one_of({23, 24})};
  if (draft.room(shape) < 10) {
    return x;
  }
  const NodeRef image = dice.percent(70) ? draft.spiked_input(shape, DType::Float32)
                                         : draft.value_of(shape, DType::Float32);
  // An element whose weight for a spike is zero owes it nothing.
  const NodeRef weights =
      binary(Op::Maximum, draft.input({48, 48, 3, 3}, DType::Float32), constant(0, DType::Float32));
  return convolved(image, weights, 1);
}

NodeRef strided_convolutions(Draft& draft, const NodeRef& x) {
  Dice& dice = draft.dice;
  Shape shape{dice.between(1, 2), 3};
  while (shape.rank() < 4) {
    shape.emplace_back(
        std::max<int64_t>(draft.extent(std::min<int64_t>(draft.room(shape), 65)), 2));
  }
  NodeRef image = draft.value_of(shape, is_floating(x->dtype) ? x->dtype : DType::Float32);
  for (const int64_t channels : {dice.one_of({4, 8}), dice.one_of({4, 16})}) {
    const NodeRef weights = draft.input({channels, image->shape[1], 3, 3}, image->dtype);
    image = binary(Op::Maximum, convolved(image, weights, 2), constant(0, image->dtype));
  }
  return image;
}

NodeRef backward(Draft& draft, const NodeRef& x) {
  const auto is_differentiable = [](const Node* node) {
    return is_floating(node->dtype) && node->shape.numel() != 0 && node->op != Op::Constant;
  };
  std::vector<Node*> nodes = nodes_under({&x, 1});
  std::erase_if(nodes, std::not_fn(is_differentiable));
  if (!is_differentiable(x.get())) {
    return x;
  }
  std::map<const Node*, NodeRef> totals{{x.get(), draft.value_of(x->shape, x->dtype)}};
  std::vector<NodeRef> gradients;
  for (Node* node : std::views::reverse(nodes)) {
    const NodeRef cotangent = totals[node];
    if (cotangent && (node->op == Op::Buffer || draft.dice.percent(5))) {
      gradients.push_back(cotangent);
    }
    const TapeEntry entry{NodeRef::share(node), node->operands()};
    for (size_t index = 0; cotangent && index < entry.operands.size(); ++index) {
      const Node& operand = *entry.operands[index];
      // Neither op passes a gradient on.
      if (!is_differentiable(&operand) || node->op == Op::Detach || node->op == Op::Bitcast) {
        continue;
      }
      if (const NodeRef gradient = gradient_of(entry, index, cotangent)) {
        NodeRef& total = totals[&operand];
        const NodeRef term = fit_gradient(gradient, operand);
        total = total ? binary(Op::Add, total, term) : term;
      }
    }
  }
  gradients = draft.dice.shuffled(gradients);
  for (size_t more = 1; more < std::min<size_t>(gradients.size(), 3); ++more) {
    draft.keep(gradients[more]);
  }
  return gradients.empty() ? x : gradients.front();
}

}  // namespace frit::test
