// Contractions on the tensor cores. Each warp takes bands of rows, with all their columns.
//
// A thread's rows lie a quarter of the block apart, as they do in every other stage of the block. A
// fragment may stand for any rows, as long as its left operand has the same.

#include <algorithm>
#include <bit>
#include <map>
#include <memory>
#include <ranges>

#include "codegen/gpu/stages.h"
#include "codegen/gpu/thread_mapping.h"

namespace frit::codegen::gpu {
namespace {

using schedule::AxisSet;
using schedule::Fragment;
using schedule::Gpu;

/// An `ldmatrix` reads four matrices of so many rows.
constexpr int kMatrixRows = 8;

/// The words of an operand: for each step along K, two halves for each eight rows or columns.
using Words = std::function<Value(int step, int half, int eight)>;

class CoreProduct {
 public:
  CoreProduct(const Work& work, const schedule::gpu::CorePanels& panels)
      : work_(work),
        stage_(work.stage),
        builder_(work.frame.builder()),
        core_(*stage_.tensor_core()),
        panels_(panels),
        half_step_(Fragment::kWords / 2 * core_.terms),
        on_row_{Fragment::kRowThreads, 1},
        on_rows_(split_block(builder_, Fragment::kRowThreads).second) {
    for (const int side : {0, 1}) {
      buffers_[side] = builder_.declare_buffer(
          {.byte_offset = side == 0 ? 0 : panels.sides[0].bytes,
           .panel_pitch = panels.sides[side].pitch * size_of(core_.operands[side])});
    }
    for (int n = 0; n < panels.row_fragments * panels.column_fragments; ++n) {
      sums_.push_back(builder_.variable(builder_.constant(0, core_.accumulator, Fragment::kSums)));
    }
  }

  void emit() {
    const std::optional<Words> held = left_in_registers();
    const auto pack = [&](Value block) {
      for (int side = held ? 1 : 0; side < 2; ++side) {
        pack_side(side, block);
      }
    };
    Value blocks = builder_.index(1);
    for (const int axis : k_axes()) {
      blocks = blocks * blocks_along(axis);
    }
    pack(builder_.index(0));
    builder_.barrier();
    builder_.loop(builder_.index(0), blocks, 1, [&](Value block) {
      builder_.when(block + 1 < blocks, [&] { pack(block + 1); });
      multiply(held ? *held : from_panel(0, block), from_panel(1, block), terms_in(block));
      builder_.barrier();
    });
    store_sums();
  }

 private:
  std::vector<int> k_axes() const {
    const auto axes = std::views::iota(std::countr_zero(stage_.reduced()), stage_.rank());
    return {axes.begin(), axes.end()};
  }

  Value blocks_along(int axis) const {
    const Interval& whole = work_.region[axis];
    return provably_at_most(whole.most, panels_.lengths[axis])
               ? builder_.index(1)
               : (whole.length + (panels_.lengths[axis] - 1)) / panels_.lengths[axis];
  }

  Region region_of(Value block) const {
    Region region = work_.region;
    for (const int axis : k_axes() | std::views::reverse) {
      const Value digit = axis == k_axes().front() ? block : block % blocks_along(axis);
      region[axis] = block_of(region[axis], digit * panels_.lengths[axis], panels_.lengths[axis]);
      block = block / blocks_along(axis);
    }
    return region;
  }

  Value terms_in(Value block) const {
    const Region region = region_of(block);
    Value terms = builder_.index(1);
    for (const int axis : k_axes()) {
      terms = terms * region[axis].length;
    }
    return terms;
  }

  Value origin(int side, Value block) const {
    return block % panels_.stages * panels_.sides[side].elements;
  }

  void pack_side(int side, Value block) {
    const Region region = region_of(block);
    const auto layout = schedule::Layout::strided(stage_.extents, panels_.sides[side].strides);
    Location panel{buffers_[side], layout.address(stage_.positions()), origin(side, block)};
    for (int axis = 0; axis < stage_.rank(); ++axis) {
      panel.offset = panel.offset - region[axis].begin * panels_.sides[side].strides[axis];
    }
    start_copy(work_.frame, work_.packing(side).nest, region, panel);
  }

  Words from_panel(int side, Value block) {
    const Value lane = builder_.thread() % Gpu::kWarp;
    // The left operand's matrices go down first, and the right's along K.
    const Value second = lane / kMatrixRows % 2;
    const Value third = lane / (2 * kMatrixRows);
    const int apart = side == 0 ? on_rows_.threads : kMatrixRows;
    const Value warp = side == 0 ? builder_.thread() / Gpu::kWarp * kMatrixRows : builder_.index(0);
    const Value own = (side == 0 ? second : third) * apart + warp;
    const Value k = (side == 0 ? third : second) * half_step_;
    const bool along_k = stage_.contract().packs_along_k[side];
    const int64_t pitch = panels_.sides[side].pitch;
    const Value first = origin(side, block) + (lane % kMatrixRows * pitch +
                                               (along_k ? own * pitch + k : k * pitch + own));
    return [=, this, loaded = std::map<std::pair<int, int>, Value>()](int step, int half,
                                                                      int eight) mutable {
      Value& words = loaded[{step, eight / 2}];
      if (!words) {
        const int64_t down = eight / 2 * 2 * apart;
        const int64_t along = step * 2 * half_step_;
        words = builder_.load_matrices(
            buffers_[side], core_.operands[side],
            first + (along_k ? down * pitch + along : along * pitch + down), !along_k);
      }
      return builder_.shuffle(words, words,
                              {side == 0 ? half * 2 + eight % 2 : eight % 2 * 2 + half});
    };
  }

  /// The nest's loops in the order of the contraction, without the `other` axes.
  LoopNest in_fragment_order(LoopNest nest, AxisSet other) const {
    nest.loops = {.order = stage_.loops.order};
    std::erase_if(nest.loops.order, [&](int axis) { return schedule::has(other, axis); });
    nest.loops.vector_axis = nest.loops.order.back();
    return nest;
  }

  /// Where this thread stands in one of its rows, at a step of the loops over `along`.
  Spot spot_at(const ThreadMapping& mapping, AxisSet along, int eight, Value step,
               int64_t end) const {
    const Spot row = mapping.at_or_last(mapping.loops(~along),
                                        eight * on_rows_.threads + on_rows_.place(builder_),
                                        int64_t{eight + 1} * on_rows_.threads, mapping.start());
    return mapping.at_or_last(mapping.loops(along), step, end, row);
  }

  /// Two 16-bit neighbours in a result's fragment are a word of a left operand.
  std::optional<Words> left_in_registers() {
    const LoopNest& operand = work_.packing(0).nest;
    if (core_.terms != Fragment::kLanes || panels_.stages != 1 ||
        std::ranges::none_of(operand.loaded_values(),
                             [&](int value) { return work_.frame.has_tile(value); })) {
      return std::nullopt;
    }
    const auto mapping = std::make_shared<ThreadMapping>(
        work_.frame, in_fragment_order(operand, stage_.columns()), work_.region, Location(),
        Fragment::kLanes, stage_.reduced());
    if (mapping->lanes() != Fragment::kLanes) {
      return std::nullopt;
    }
    return [=, this, result = operand.results[0]](int step, int half, int eight) {
      const int first = (step * 2 + half) * Fragment::kRowThreads;
      Spot spot = spot_at(*mapping, stage_.reduced(), eight, first + on_row_.place(builder_),
                          first + Fragment::kRowThreads);
      mapping->evaluate({&spot, 1});
      const Value pair = builder_.convert(
          Code::ZeroExtend, builder_.broadcast(spot.point[result], Fragment::kLanes), DType::Int32);
      return builder_.shuffle(pair, pair, {0}) | builder_.shuffle(pair, pair, {1}) << 16;
    };
  }

  /// A panel holds anything past the end of K, so those terms are cleared in both operands.
  Value mask_of(int half_steps, Value terms) const {
    const int first = half_steps * half_step_;
    if (const std::optional<Scalar> known = terms.constant();
        known && known->to<int64_t>() >= first + half_step_) {
      return builder_.constant(-1, DType::Int32);
    }
    const Value kept =
        min(max(terms - first - on_row_.place(builder_) * core_.terms, 0), core_.terms);
    return convert((builder_.index(1) << kept * (32 / core_.terms)) - 1, DType::Int32);
  }

  void multiply(const Words& left, const Words& right, Value terms) {
    for (int step = 0; step < panels_.k_steps; ++step) {
      const std::array masks{mask_of(step * 2, terms), mask_of(step * 2 + 1, terms)};
      std::vector<Value> a;
      a.reserve(static_cast<size_t>(panels_.row_fragments) * 4);
      for (int word = 0; word < panels_.row_fragments * 4; ++word) {
        const int half = word / 2 % 2;
        a.push_back(left(step, half, word / 4 * 2 + word % 2) & masks[half]);
      }
      for (int column = 0; column < panels_.column_fragments; ++column) {
        const std::array b{right(step, 0, column) & masks[0], right(step, 1, column) & masks[1]};
        for (int row = 0; row < panels_.row_fragments; ++row) {
          const Value sum = sums_[row * panels_.column_fragments + column];
          builder_.assign(sum, builder_.multiply_fragments(core_, builder_.read(sum),
                                                           std::span(a).subspan(row * 4, 4), b));
        }
      }
    }
  }

  void store_sums() {
    const ThreadMapping mapping(
        work_.frame, in_fragment_order({.extents = stage_.extents}, stage_.reduced()), work_.region,
        work_.destination, Fragment::kLanes, stage_.columns());
    // With an odd number of columns, a thread's two neighbours are a step each.
    const int parts = Fragment::kLanes / mapping.lanes();
    const int64_t steps = mapping.iterations(mapping.loops(stage_.columns()));
    std::vector<std::pair<Point, Value>> done;
    for (int eight = 0; eight < panels_.row_fragments * 2; ++eight) {
      for (int n = 0; n / parts * parts * Fragment::kRowThreads + n % parts < steps; ++n) {
        const int first = n / parts * Fragment::kRowThreads;
        const auto [point, is_active] = spot_at(
            mapping, stage_.columns(), eight, (first + on_row_.place(builder_)) * parts + n % parts,
            int64_t{first + Fragment::kRowThreads} * parts);
        const Value sums = builder_.read(sums_[eight / 2 * panels_.column_fragments + n / parts]);
        const int lane = eight % 2 * Fragment::kLanes + n % parts;
        Value own = builder_.shuffle(sums, sums,
                                     parts == 1 ? std::vector{lane, lane + 1} : std::vector{lane});
        if (!work_.is_first.constant()) {
          own = select(work_.is_first, own, own + point.load(work_.destination, work_.dtype()));
        }
        point.store(work_.destination, own, is_active);
        done.emplace_back(point, own);
      }
    }
    for (const auto& [point, own] : done) {
      if (work_.member.home == schedule::Home::Tile) {
        point.remember(work_.destination, own);
      }
    }
  }

  const Work& work_;
  const Stage& stage_;
  Builder& builder_;
  const schedule::TensorCore& core_;
  const schedule::gpu::CorePanels& panels_;
  /// The terms in half of an instruction's K.
  const int half_step_;
  const ThreadGroup on_row_;
  const ThreadGroup on_rows_;
  std::array<int, 2> buffers_ = {};
  std::vector<Value> sums_;
};

}  // namespace

void emit_on_tensor_cores(const Work& work, const schedule::gpu::CorePanels& panels) {
  CoreProduct(work, panels).emit();
}

}  // namespace frit::codegen::gpu
