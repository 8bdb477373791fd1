#include "schedule/gpu/tensor_cores.h"

#include <algorithm>
#include <bit>

#include "schedule/gpu/block.h"
#include "schedule/gpu/loops.h"
#include "schedule/ir/value_ranges.h"
#include "schedule/tiling/blocks.h"

namespace frit::schedule::gpu {
namespace {

using graph::Op;

/// A K of up to this many bytes is packed at once, and a longer one in blocks of half as many.
constexpr int64_t kLongestWholeK = 256;
/// A load is followed into the Map that computes it, through so many.
constexpr int kFurthestMap = 2;

/// Whether `dtype` holds every value that a step can take.
bool holds(DType dtype, const Pipeline& pipeline, const Body& body, int step,
           int reach = kFurthestMap) {
  const Expr& expr = body[step];
  if (!is_floating(expr.dtype)) {
    // Even bfloat16 has every integer up to here.
    const Bounds room = is_floating(dtype) ? Bounds{-256, 256} : bounds_of(dtype);
    const Bounds found = bounds_of(pipeline, body)[step];
    return found.low >= room.low && found.high <= room.high;
  }
  const auto holds_operand = [&](int n) {
    return holds(dtype, pipeline, body, expr.operands[n], reach);
  };
  if (expr.dtype == dtype || (expr.kind == Expr::Kind::Constant && expr.bits == 0)) {
    return true;
  }
  if (expr.kind == Expr::Kind::Load) {
    const int id = pipeline.producer(expr.value);
    return reach > 0 && id != kAbsent && pipeline.is_temporary(expr.value) &&
           pipeline.value(expr.value).replaces == kAbsent && pipeline.stage(id).is<Map>() &&
           holds(dtype, pipeline, pipeline.stage(id).body, pipeline.stage(id).results[0],
                 reach - 1);
  }
  return expr.applies(Op::Select)
             ? holds_operand(1) && holds_operand(2)
             : expr.applies(Op::Cast) && expr.dtype == DType::Float32 && holds_operand(0);
}

/// `ldmatrix` transposes only 16-bit elements, so the others lie along K whatever their source
/// does.
bool packs_along_k(const Pipeline& pipeline, const Stage& stage, int side, const Target& target) {
  const int inner = choose_loops(stage.operand(side), pipeline.addresses(), {}, target).vector_axis;
  return stage.contract().tensor_core->terms != 2 || inner == kAbsent ||
         !has(side == 0 ? stage.rows() : stage.columns(), inner);
}

}  // namespace

void choose_tensor_cores(Schedule& schedule) {
  Pipeline& pipeline = schedule.pipeline;
  const Gpu& gpu = schedule.target.gpu.value();
  for (const int id : pipeline.order()) {
    const Stage& stage = pipeline.stage(id);
    if (!stage.is<Contract>() || !gpu.has_tensor_cores()) {
      continue;
    }
    const auto* core = std::ranges::find_if(kTensorCores, [&](const TensorCore& each) {
      return each.accumulator == pipeline.value(stage.value).dtype &&
             (each.rounds() ? gpu.allows_tf32
                            : holds(each.operands[0], pipeline, stage.body, stage.results[0]) &&
                                  holds(each.operands[1], pipeline, stage.body, stage.results[1]));
    });
    if (core != kTensorCores.end()) {
      auto& plan = pipeline.edit_stage(id).as<Contract>();
      const Candidate candidate = gpu.candidate_for(pipeline.value(stage.value).instruction);
      plan.tensor_core = core;
      plan.most_sums = kMostSums / (candidate == Candidate::Medium  ? 2
                                    : candidate == Candidate::Small ? 4
                                                                    : 1);
      plan.wants_most_sums = candidate > Candidate::Generated;
      for (const int side : {0, 1}) {
        plan.packs_along_k[side] = packs_along_k(pipeline, stage, side, schedule.target);
      }
    }
  }
}

bool prefers_tensor_cores(const Pipeline& pipeline, const Stage& stage, const Gpu& gpu) {
  const Candidate candidate = gpu.candidate_for(pipeline.value(stage.value).instruction);
  // The library would need all of a quantized operand decoded in memory.
  const bool decodes = std::ranges::any_of(stage.body.exprs, [&](const Expr& load) {
    return load.kind == Expr::Kind::Load && is_integer(load.dtype) &&
           (load.axes & stage.reduced()) != 0 && (load.axes & ~stage.reduced()) != 0;
  });
  return stage.tensor_core() != nullptr && candidate != Candidate::Library &&
         (candidate != Candidate::Usual || decodes);
}

std::optional<CorePanels> choose_core_panels(const Stage& stage, const Shape& shape,
                                             const Block& block) {
  const TensorCore* core = stage.tensor_core();
  if (core == nullptr || !block.has_fragments) {
    return std::nullopt;
  }
  std::vector<int64_t> lengths;
  std::ranges::transform(shape, std::back_inserter(lengths), nominal);
  const int64_t band = block.threads / Gpu::kWarp * Fragment::kRows;
  const int64_t rows = round_up(points_of(lengths, stage.rows()), band);
  // One `ldmatrix` gives the right operands of two fragments.
  const int64_t columns = round_up(points_of(lengths, stage.columns()), 2 * Fragment::kColumns);
  if (points_of(lengths, stage.batch()) != 1 ||
      columns > int64_t{stage.contract().most_sums} * block.threads / rows) {
    return std::nullopt;
  }
  const int64_t size = size_of(core->operands[0]);
  const int64_t step = Fragment::kWords * core->terms;
  const bool is_long = std::ranges::any_of(lengths, [](int64_t n) { return n == kUnbounded; }) ||
                       points_of(lengths, stage.reduced()) * size > kLongestWholeK;
  const int64_t most_k = kLongestWholeK / size / (is_long ? 2 : 1);
  // Even blocks would start at odd places.
  Shape padded(lengths);
  padded.back() = lengths.back() > most_k ? round_up(lengths.back(), most_k) : lengths.back();
  const Shape blocks = block_k(stage, padded, most_k);
  CorePanels panels{.lengths = {blocks.begin(), blocks.end()},
                    .row_fragments = static_cast<int>(rows / band),
                    .column_fragments = static_cast<int>(columns / Fragment::kColumns)};
  panels.stages = panels.lengths == lengths ? 1 : 2;
  const int64_t k = round_up(points_of(panels.lengths, stage.reduced()), step);
  panels.k_steps = static_cast<int>(k / step);
  for (const int side : {0, 1}) {
    std::array axes{side == 0 ? stage.rows() : stage.columns(), stage.reduced()};
    std::array counts{side == 0 ? rows : columns, k};
    if (!stage.contract().packs_along_k[side]) {
      std::ranges::reverse(axes);
      std::ranges::reverse(counts);
    }
    CorePanels::Panel& panel = panels.sides[side];
    panel = {Strides(lengths.size()), static_cast<int64_t>(std::bit_ceil<uint64_t>(counts[1]))};
    panel.elements = counts[0] * panel.pitch;
    panel.bytes = panels.stages * panel.elements * size;
    flatten(stage, axes[1], panels.lengths, 1, panel.strides);
    flatten(stage, axes[0], panels.lengths, panel.pitch, panel.strides);
  }
  return panels;
}

}  // namespace frit::schedule::gpu
