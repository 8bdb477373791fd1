#include "schedule/cpu/products.h"

#include <algorithm>
#include <bit>

#include "schedule/cpu/blocking.h"
#include "schedule/cpu/constants.h"
#include "schedule/cpu/packed_operand.h"
#include "schedule/cpu/words.h"

namespace frit::schedule::cpu {
namespace {

/// What is computed from a block's sum is written out for each register of a tile.
constexpr int kMostArithmetic = 192;
/// A reduction ends by adding up the lanes of each result, which needs so many vectors to hide.
constexpr double kLeastVectors = 16;

/// Makes a product a contraction whose columns are those of the result `side`, if they fill
/// vectors.
bool contract_across(LoopNest& product, int side, const Target& target) {
  const AxisSet kept = product.all_axes() & ~product.reduced();
  const AxisSet right = product.body[product.results[side]].axes;
  const AxisSet left = product.body[product.results[1 - side]].axes;
  const AxisSet columns = kept & right & ~left;
  if (product.points(columns) < target.lanes() ||
      !(std::has_single_bit(columns) ||
        graph::known_divisor(product.extents[std::bit_width(columns) - 1]) % target.lanes() == 0)) {
    return false;
  }
  product.kind = Contract{.rows = kept & left & ~right,
                          .columns = columns,
                          .k = product.reduced(),
                          .has_fixed_sides = true};
  if (side == 0) {
    std::swap(product.results[0], product.results[1]);
    product.first_operand ^= 1;
  }
  return true;
}

int larger_side(const LoopNest& product) {
  const auto points = [&](int side) {
    return product.points(product.body[product.results[side]].axes);
  };
  return points(0) > points(1) ? 0 : 1;
}

/// Moves the product that the step `load` of a reduction reads into that reduction.
bool absorb_blocks(Pipeline& pipeline, int id, int load, const Target& target) {
  const Stage& sum = pipeline.stage(id);
  const Expr& read = sum.body[load];
  const int producer = read.kind == Expr::Kind::Load ? pipeline.producer(read.value) : kAbsent;
  if (producer == kAbsent || !pipeline.stage(producer).is_product()) {
    return false;
  }
  const Stage& product = pipeline.stage(producer);
  const std::vector<Index> positions = sum.positions();
  const Dim block = product.length_of(product.reduced());
  if (!block.is_constant() || block > kLongestBlock || product.has_block_scales() ||
      product.careful_if != kAbsent || !product.checks.empty() || size_of(read.dtype) != 4 ||
      !read.guard.empty() || product.points() != sum.points() * static_cast<double>(block) ||
      !std::ranges::is_permutation(read.index, positions) ||
      std::ranges::count(sum.loaded_values(), read.value) != 1 ||
      !pipeline.is_temporary(read.value) || pipeline.readers()[read.value].size() != 1 ||
      !can_wait(pipeline, producer)) {
    return false;
  }
  LoopNest merged = sum;
  merged.body.exprs[load] = {.kind = Expr::Kind::Sum, .dtype = read.dtype, .index = positions};
  std::vector<Index> renamed = read.index;
  for (int axis = sum.rank(); axis < product.rank(); ++axis) {
    merged.extents.push_back(product.extents[axis]);
    merged.as<Reduce>().axes |= bit(axis);
    renamed.push_back(merged.position(axis));
  }
  const int term =
      sum.results.size() == 1 ? sum.results[0] : merged.body.apply(graph::Op::Mul, sum.results);
  BodyCopier copier(product.body.exprs, merged.body, [&](Expr& copy) {
    substitute_axes(copy, [&](const Atom& atom) { return renamed[atom.variable]; });
    return kAbsent;
  });
  merged.results = {copier.copy(product.results[0]), copier.copy(product.results[1]), term};
  merged.micro_kernel = product.micro_kernel;
  merged.first_operand = product.first_operand;
  merged.tidy_body();
  const AxisSet shared = merged.body[merged.results[0]].axes & merged.body[merged.results[1]].axes;
  const bool is_left_constant = is_constant(pipeline, merged.alone(merged.results[0]));
  const int side = is_left_constant == is_constant(pipeline, merged.alone(merged.results[1]))
                       ? larger_side(merged)
                       : !is_left_constant;
  if ((sum.reduced() & ~shared) != 0 || !contract_across(merged, side, target)) {
    return false;
  }
  Stage& stage = pipeline.edit_stage(id);
  static_cast<LoopNest&>(stage) = std::move(merged);
  stage.instructions.insert(stage.instructions.begin(), product.instructions.begin(),
                            product.instructions.end());
  pipeline.remove(producer);
  return true;
}

void absorb_blocks(Pipeline& pipeline, int id, const Target& target) {
  const Stage& sum = pipeline.stage(id);
  const bool may_absorb = sum.is<Reduce>() && sum.combiner() == graph::Op::Add &&
                          sum.has_plain_terms() && size_of(pipeline.result_of(id).dtype) == 4 &&
                          sum.body.arithmetic_cost() <= kMostArithmetic &&
                          std::ranges::count(sum.body.exprs, Expr::Kind::Check, &Expr::kind) == 0;
  for (int step = 0;
       may_absorb && step < sum.body.size() && !absorb_blocks(pipeline, id, step, target); ++step) {
  }
}

/// Whether an operand's largest load is of a slot that has whole vectors along K.
bool runs_along_k(const Pipeline& pipeline, const Stage& product, int side, const Target& target) {
  const LoopNest operand = product.operand(side);
  const Expr& load = *std::ranges::max_element(operand.body.exprs, {}, [&](const Expr& expr) {
    return expr.kind == Expr::Kind::Load ? product.points(expr.axes) : 0;
  });
  if (load.kind != Expr::Kind::Load || !pipeline.value(load.value).layout) {
    return false;
  }
  for (int axis = 0; axis < product.rank(); ++axis) {
    if (has(product.reduced(), axis) && product.body.stride_of(pipeline.address(load), axis) == 1) {
      return product.points(product.reduced()) >=
             kLeastVectors * target.lanes() / product.micro_kernel.terms;
    }
  }
  return false;
}

void choose_kind(Pipeline& pipeline, int id, const Target& target) {
  Stage& product = pipeline.edit_stage(id);
  for (const int side : {larger_side(product), 1 - larger_side(product)}) {
    if (is_narrow_constant(pipeline, product, side) && contract_across(product, side, target)) {
      return;
    }
  }
  const int side = larger_side(product);
  if (product.is<Contract>() && product.careful_if == kAbsent &&
      !is_constant(pipeline, product.operand(side))) {
    const Dim few = product.length_of(side == 0 ? product.columns() : product.rows());
    if (provably_at_most(few, few_rows(target)) && runs_along_k(pipeline, product, side, target)) {
      product.kind = Reduce{product.reduced()};
    }
  }
}

}  // namespace

void choose_products(Schedule& schedule) {
  Pipeline& pipeline = schedule.pipeline;
  const auto is_open = [&](int id) {
    const Stage& stage = pipeline.stage(id);
    return pipeline.producer(stage.value) == id && stage.is_product() && !stage.has_block_scales();
  };
  const std::vector<int> order = pipeline.order();
  for (const int id : order) {
    if (is_open(id)) {
      multiply_words(pipeline, id, schedule.target);
    }
  }
  for (const int id : order) {
    absorb_blocks(pipeline, id, schedule.target);
  }
  for (const int id : order) {
    if (is_open(id)) {
      choose_kind(pipeline, id, schedule.target);
    }
  }
}

}  // namespace frit::schedule::cpu
