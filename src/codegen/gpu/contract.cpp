// Contractions. Each operand is an ordinary map into a panel in shared memory, so whatever it is
// computed from fuses. Each thread then multiplies a part of the result in its registers.

#include <algorithm>
#include <bit>

#include "codegen/gpu/stages.h"
#include "codegen/kernel/walker.h"
#include "schedule/gpu/block.h"

namespace frit::codegen::gpu {
namespace {

using schedule::gpu::Panels;

constexpr int kLanes = Panels::kLanes;

class Contraction {
 public:
  explicit Contraction(const Work& work)
      : work_(work),
        stage_(work.stage),
        builder_(work.frame.builder()),
        vector_{work.dtype(), kLanes},
        panels_(schedule::gpu::choose_panels(stage_, work.dtype(),
                                             work.cluster.tile_shape(work.member, stage_),
                                             work.cluster.block.threads)),
        left_offset_(work.member.work_offset),
        right_offset_(left_offset_ +
                      panels_.batch * panels_.left.elements * size_of(work.dtype())) {}

  void emit() {
    std::vector<Loop> reduced;
    for (int axis = std::countr_zero(stage_.reduced()); axis < stage_.rank(); ++axis) {
      reduced.push_back({axis, work_.region[axis]});
    }
    const Shape lengths(panels_.lengths.end() - std::ssize(reduced), panels_.lengths.end());
    walk_blocks(reduced, lengths, builder_, [&](LoopList cut, Value is_first) {
      Region block = work_.region;
      Value k = builder_.index(1);
      for (const auto& [axis, interval] : cut) {
        block[axis] = interval;
        k = k + (interval.length - 1) * (panels_.left.strides[axis] / panels_.left.pitch);
      }
      pack(0, block, panels_.left, left_offset_);
      pack(1, block, panels_.right, right_offset_);
      builder_.loop(builder_.thread(), builder_.index(panels_.parts()), builder_.threads(),
                    [&](Value part) { multiply(part, k, is_first); });
      builder_.barrier();
    });
  }

 private:
  void pack(int side, const Region& block, const Panels::Matrix& panel, const Dim& byte_offset) {
    const schedule::Layout layout = schedule::Layout::strided(stage_.extents, panel.strides);
    emit_copy(work_.frame, work_.packing(side).nest, block,
              work_.frame.locate_in_scratch(byte_offset, layout, block, stage_.positions()));
  }

  /// A thread's vectors lie far apart, so that those of neighbouring threads lie side by side.
  std::vector<Value> load_vectors(const Dim& byte_offset, Value first, int count, int64_t threads) {
    std::vector<Value> vectors(count);
    for (int n = 0; n < count; ++n) {
      vectors[n] = builder_.load(work_.frame.scratch_buffer(byte_offset), vector_,
                                 first + n * threads * kLanes);
    }
    return vectors;
  }

  /// Rows and columns past the end of the tile multiply whatever lies there, and nothing reads
  /// them.
  void multiply(Value part, Value k, Value is_first) {
    const Value column = part % panels_.column_threads * kLanes;
    const Value row = part / panels_.column_threads % panels_.row_threads * kLanes;
    const Value batch = panels_.batch == 1 ? builder_.index(0)
                                           : part / (panels_.column_threads * panels_.row_threads);
    const int height = panels_.row_vectors * kLanes;
    const int width = panels_.column_vectors;
    std::vector<Value> sums(height * width);
    for (Value& sum : sums) {
      sum = builder_.variable(builder_.constant(0, vector_.dtype, kLanes));
    }
    builder_.loop(builder_.index(0), k, 1, [&](Value position) {
      const auto origin = [&](const Panels::Matrix& panel) {
        return batch * panel.elements + position * panel.pitch;
      };
      const std::vector<Value> left = load_vectors(left_offset_, origin(panels_.left) + row,
                                                   panels_.row_vectors, panels_.row_threads);
      const std::vector<Value> right = load_vectors(right_offset_, origin(panels_.right) + column,
                                                    width, panels_.column_threads);
      for (int m = 0; m < height; ++m) {
        const Value factor = builder_.shuffle(left[m / kLanes], left[m / kLanes], {m % kLanes});
        for (int n = 0; n < width; ++n) {
          const Value sum = sums[m * width + n];
          builder_.assign(sum, multiply_add(stage_, factor, right[n], builder_.read(sum)));
        }
      }
    });
    // Earlier blocks are added last, so each block's rounding errors start afresh.
    const int result = work_.frame.scratch_buffer(work_.member.tile_offset);
    const int64_t pitch = panels_.result.pitch;
    for (int sum = 0; sum < std::ssize(sums); ++sum) {
      const int m = sum / width;
      const Value place = batch * panels_.result.elements + row * pitch + column +
                          ((m / kLanes * panels_.row_threads * kLanes + m % kLanes) * pitch +
                           sum % width * panels_.column_threads * kLanes);
      const Value own = builder_.read(sums[sum]);
      builder_.store(result, place,
                     is_first.constant()
                         ? own
                         : own + builder_.load(result, vector_, place, {.mask = ~is_first}));
    }
  }

  const Work& work_;
  const Stage& stage_;
  Builder& builder_;
  const Type vector_;
  const Panels panels_;
  const Dim left_offset_;
  const Dim right_offset_;
};

}  // namespace

void emit_contract(const Work& work) {
  const Shape tile = work.cluster.tile_shape(work.member, work.stage);
  if (const auto panels = schedule::gpu::choose_core_panels(work.stage, tile, work.cluster.block)) {
    emit_on_tensor_cores(work, *panels);
  } else {
    Contraction(work).emit();
  }
}

}  // namespace frit::codegen::gpu
