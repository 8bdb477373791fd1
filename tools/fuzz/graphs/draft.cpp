#include "fuzz/graphs/draft.h"

#include <algorithm>
#include <array>

#include "graph/ir/build.h"
#include "graph/ir/shape.h"
#include "reference/primitives.h"
#include "support/listing.h"

namespace frit::test {
namespace {

using graph::Node;
using graph::NodeRef;

// Around the widths of vectors, of register tiles and cache blocks, and of a reduction's chunks.
constexpr std::array kShortExtents{1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 9, 12, 15, 16, 17};
constexpr std::array kMiddleExtents{13, 16, 24, 31, 32, 33, 47, 48, 63, 64, 65, 96, 100, 129};
constexpr std::array kLongExtents{128, 192, 255, 256, 257, 385, 512, 515, 777, 1024, 1025, 2050};
constexpr std::array kHugeExtents{4096, 4099, 8193, 16384, 20001, 32769, 65536, 70003, 140000};

/// A product costs the reference evaluator far less than an element of any other op.
constexpr int64_t kProductsPerElement = 48;

/// Whether a wrong result would be likely to differ from the estimate.
bool is_telling(const Estimate& x, DType dtype) {
  if (!x.known || !is_floating(dtype)) {
    return x.known;
  }
  return std::isfinite(x.low) && x.high - x.low <= 0.05 * std::max(0.1, std::fabs(x.low));
}

bool is_mostly_telling(const Estimates& values, DType dtype) {
  const size_t step = values.size() / 100 + 1;
  int balance = 0;
  for (size_t i = 0; i < values.size(); i += step) {
    balance += is_telling(values[i], dtype) ? 1 : -2;
  }
  return balance >= 0;
}

void add_spikes(Dice& dice, HostArray& array) {
  const NodeRef memory = array.node();
  const DType dtype = memory->dtype;
  const double largest = dtype == DType::Float16 ? 65504 : precision_of(dtype).largest;
  const double size =
      dice.one_of({1e4, 1e6, 1e8, 1e8, std::sqrt(largest), largest / 1000, largest / 30,
                   largest / 30, 0.99 * largest, HUGE_VAL, HUGE_VAL, std::nan(""), std::nan("")});
  Estimates values = elements_of(*memory);
  for (int count = dice.one_of({1, 1, 2, 3, 9}); count > 0; --count) {
    values[dice.below(std::ssize(values))] =
        point(round_to(dice.percent(70) ? size : -size, dtype));
  }
  array.fill(values);
}

}  // namespace

Draft::Draft(uint64_t seed) : dice(seed) {
  const int scale = dice.below(100);
  most_elements_ = scale < 35 ? 1000 : scale < 65 ? 10'000 : scale < 88 ? 60'000 : 300'000;
  extents_ = {dice.one_of(kShortExtents), dice.one_of(kShortExtents),
              scale < 20 ? dice.between(1, 20) : dice.one_of(kMiddleExtents)};
  if (scale >= 35) {
    extents_.push_back(dice.percent(50) ? dice.one_of(kMiddleExtents) : dice.between(18, 300));
  }
  if (scale >= 55) {
    extents_.push_back(dice.one_of(kLongExtents));
  }
  if (scale >= 75 && dice.percent(40)) {
    extents_.push_back(dice.one_of(kHugeExtents));
  }
  if (dice.percent(5)) {
    extents_.push_back(0);
  }
  main_dtype_ = dice.percent(55) ? DType::Float32 : dice.one_of(kAllDTypes);
  input_options_.whole = dice.percent(50);
  input_options_.special_share = dice.percent(12) ? 0.02 : 0;
  spiked_percent_ = dice.percent(20) ? 40 : 0;

  // The best of a few, so that a large budget is used.
  Shape largest;
  const int rank = dice.one_of({1, 2, 2, 2, 2, 3, 3, 3, 4, 4});
  for (int attempt = scale / 25; attempt >= 0; --attempt) {
    Shape shape;
    while (shape.rank() < rank) {
      shape.emplace_back(extent(room(shape)));
    }
    largest = largest.empty() || shape.numel() > largest.numel() ? shape : largest;
  }
  kept_.push_back(input(dice.shuffled<Dim>(largest), main_dtype_));
}

int64_t Draft::extent(int64_t limit) {
  std::vector<int64_t> fitting = extents_;
  std::erase_if(fitting, [&](int64_t candidate) { return candidate > limit; });
  return fitting.empty() ? std::max<int64_t>(limit, 1) : dice.one_of(fitting);
}

int64_t Draft::room(const Shape& shape) const {
  return most_elements_ / std::max<int64_t>(shape.numel(), 1);
}

DType Draft::dtype() { return dice.percent(40) ? main_dtype_ : dice.one_of(kAllDTypes); }

NodeRef Draft::add_input(const Case::Input& input) {
  inputs_.push_back(input);
  known_[input.placeholder.get()] = {input.placeholder, elements_of(*input.memory)};
  return input.placeholder;
}

NodeRef Draft::input(const Shape& shape, DType dtype, InputOptions options) {
  return new_input(shape, dtype, options, !options.low && dice.percent(spiked_percent_));
}

NodeRef Draft::spiked_input(const Shape& shape, DType dtype, InputOptions options) {
  return new_input(shape, dtype, options, true);
}

NodeRef Draft::new_input(const Shape& shape, DType dtype, InputOptions options, bool has_spikes) {
  if (shape.numel() > 4 * most_elements_) {
    throw std::length_error("the input is too large");
  }
  options = options.low ? options : input_options_;
  options.seed = dice.bits();
  options.striding = dice.percent(70) ? Striding::RowMajor : dice.one_of(kAllStridings);
  HostArray array = random_array(shape, dtype, options);
  if (has_spikes && is_floating(dtype) && shape.numel() != 0) {
    add_spikes(dice, array);
  }
  Case::Input made = input_from(std::move(array));
  made.donated = options.striding == Striding::RowMajor && dice.percent(50);
  return add_input(made);
}

NodeRef Draft::overlapping_input() {
  Case::Input twin = dice.one_of(inputs_);
  twin.placeholder = graph::placeholder(twin.memory->dtype, twin.memory->shape);
  return add_input(twin);
}

NodeRef Draft::scalar(DType dtype) {
  if (dice.percent(15)) {
    return input({}, dtype);
  }
  const double value = dice.one_of({0.0, -0.0, 1.0, 1.0, 2.0, 3.0, -1.0, -2.0, 0.5, 1.7, 5.0});
  return graph::constant(value, dtype, dice.percent(15));
}

NodeRef Draft::pick() { return dice.percent(70) ? kept_.back() : dice.one_of(kept_); }

NodeRef Draft::value_of(const Shape& shape, DType dtype) {
  std::vector<NodeRef> fitting = kept_;
  std::erase_if(fitting, [&](const NodeRef& x) { return x->shape != shape; });
  if (!fitting.empty() && dice.percent(55)) {
    return graph::cast(dice.one_of(fitting), dtype);
  }
  return dice.percent(55) ? input(shape, dtype)
                          : graph::cast(conform(dice.one_of(kept_), shape), dtype);
}

NodeRef Draft::partner(const Shape& shape, DType dtype) {
  if (dice.percent(15)) {
    return scalar(dtype);
  }
  std::vector<NodeRef> fitting = kept_;
  std::erase_if(fitting, [&](const NodeRef& x) { return !graph::broadcasts_to(x->shape, shape); });
  if (fitting.size() > 1 && dice.percent(40)) {
    return graph::cast(dice.one_of(fitting), dtype);
  }
  Shape smaller(shape.begin() + (dice.percent(25) ? dice.between(0, shape.rank()) : 0),
                shape.end());
  for (Dim& dim : smaller) {
    dim = dice.percent(20) ? Dim(1) : dim;
  }
  return value_of(smaller, dtype);
}

NodeRef Draft::conform(NodeRef x, const Shape& shape) {
  if (dice.percent(40)) {
    x = graph::permute(x, dice.shuffled(graph::first_axes(x->shape.rank())));
  }
  if (x->shape.numel() == shape.numel()) {
    return graph::reshape(x, shape);
  }
  const Shape target = x->shape.rank() == shape.rank() ? shape : Shape{shape.numel()};
  x = x->shape.rank() == shape.rank() ? x : graph::reshape(x, {x->shape.numel()});
  std::vector<graph::Padding> padding(target.size());
  for (int axis = 0; axis < target.rank(); ++axis) {
    const int64_t spare = x->shape[axis] - target[axis];
    const int64_t start = dice.percent(50) ? 0 : dice.between(0, std::abs(spare));
    if (spare > 0) {
      x = graph::slice(x, axis, graph::constant(start, DType::Int64), target[axis]);
    } else if (x->shape[axis] != 1) {
      padding[axis] = {start, -spare - start};
    }
  }
  return graph::reshape(graph::expand(graph::pad(x, padding, scalar(x->dtype)), target), shape);
}

bool Draft::is_affordable(const Node& node) const {
  return node.shape.rank() <= 7 && node.shape.numel() <= 3 * most_elements_ &&
         count_products(node) <= kProductsPerElement * most_elements_;
}

bool Draft::keep(const NodeRef& x) {
  std::vector<Node*> fresh = nodes_under({&x, 1});
  std::erase_if(fresh, [&](const Node* node) { return known_.contains(node); });
  if (!std::ranges::all_of(fresh, [&](const Node* node) { return is_affordable(*node); })) {
    return false;
  }
  for (Node* node : fresh) {
    std::vector<const Estimates*> operands;
    for (const NodeRef& operand : node->operands()) {
      operands.push_back(&known_[operand.get()].second);
    }
    known_[node] = {NodeRef::share(node), estimate_node(*node, operands)};
  }
  if (std::ranges::count(kept_, x.get(), &NodeRef::get) != 0 ||
      !is_mostly_telling(known_[x.get()].second, x->dtype)) {
    return false;
  }
  kept_.push_back(x);
  return true;
}

}  // namespace frit::test
