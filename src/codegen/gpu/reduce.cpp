// Reductions. Each thread combines its own terms, and then the threads of a group their results.

#include <algorithm>
#include <bit>

#include "codegen/gpu/stages.h"
#include "codegen/gpu/thread_mapping.h"
#include "schedule/gpu/block.h"

namespace frit::codegen::gpu {
namespace {

/// A thread adds up more float32 terms than this in float64, which keeps the rounding error low.
constexpr int64_t kLongestRun = 1024;

class Reduction {
 public:
  Reduction(const Work& work, const ThreadMapping& mapping)
      : work_(work),
        mapping_(mapping),
        builder_(work.frame.builder()),
        kept_(mapping.loops(~work.stage.reduced())),
        reduced_(mapping.loops(work.stage.reduced())),
        along_lanes_(schedule::gpu::reduces_lanes(work.stage)) {
    const int threads = builder_.threads();
    if (along_lanes_) {
      std::tie(on_terms_, on_results_) = split_block(
          builder_, schedule::gpu::threads_for_row(work.cluster.block, mapping.iterations(kept_),
                                                   mapping.iterations(reduced_)));
    } else {
      const auto wanted = std::bit_ceil<uint64_t>(mapping.iterations(kept_));
      std::tie(on_results_, on_terms_) =
          split_block(builder_, static_cast<int>(std::min<uint64_t>(wanted, threads)));
    }
  }

  void emit() {
    std::vector<std::pair<Point, Value>> done;
    mapping_.walk_each(kept_, on_results_, mapping_.start(), iterations(), [&](const Spot& result) {
      Value total = sum_own_terms(result);
      total = combine_over(on_terms_, along_lanes_ ? combine_lanes(total) : total,
                           work_buffer(work_), [&](Value a, Value b) { return join(a, b); });
      if (!work_.is_first.constant()) {
        const Value before = result.point.load(work_.destination, work_.dtype());
        total = select(work_.is_first, total, join(before, total));
      }
      result.point.store(work_.destination, total,
                         result.is_active & equal(on_terms_.place(builder_), 0));
      done.emplace_back(result.point, total);
    });
    for (const auto& [point, total] : done) {
      if (work_.is_first.constant()) {
        point.remember(work_.destination, total);
      }
    }
  }

 private:
  int64_t iterations() const { return mapping_.iterations(reduced_, on_terms_); }

  Value join(Value a, Value b) const { return combine(work_.stage.combiner(), a.dtype(), a, b); }

  Value sum_own_terms(const Spot& result) {
    const Stage& stage = work_.stage;
    const DType dtype = work_.dtype();
    const Value identity = builder_.broadcast(
        constant_of(builder_, graph::identity_of(stage.combiner(), dtype), dtype),
        mapping_.lanes());
    const bool widens =
        dtype == DType::Float32 && stage.combiner() == graph::Op::Add && iterations() > kLongestRun;
    const Value total = builder_.variable(convert(identity, widens ? DType::Float64 : dtype));
    // A thread without a result of its own still computes the last, which later members may use.
    const Spot from{result.point, mapping_.start().is_active};
    mapping_.walk(reduced_, on_terms_, from, mapping_.unroll(), [&](std::span<Spot> spots) {
      mapping_.evaluate(spots);
      Value sum = widens ? identity : builder_.read(total);
      for (const auto& [point, is_active] : spots) {
        const Value term = point[stage.results[0]];
        const Value next = stage.results.size() == 2
                               ? multiply_add(stage, term, point[stage.results[1]], sum)
                               : join(sum, term);
        sum = select(is_active, next, sum);
      }
      builder_.assign(total, widens ? builder_.read(total) + convert(sum, DType::Float64) : sum);
    });
    return convert(builder_.read(total), dtype);
  }

  Value combine_lanes(Value vector) {
    std::vector<Value> parts(vector.lanes());
    for (int lane = 0; lane < vector.lanes(); ++lane) {
      parts[lane] = builder_.shuffle(vector, vector, {lane});
    }
    for (size_t next = 0; next + 1 < parts.size(); next += 2) {
      parts.push_back(join(parts[next], parts[next + 1]));
    }
    return parts.back();
  }

  const Work& work_;
  const ThreadMapping& mapping_;
  Builder& builder_;
  const std::vector<Loop> kept_;
  const std::vector<Loop> reduced_;
  const bool along_lanes_;
  /// The threads that share the terms of one result, and those that share out the results.
  ThreadGroup on_terms_;
  ThreadGroup on_results_;
};

}  // namespace

void emit_reduce(const Work& work) {
  ThreadMapping::with_best_lanes(
      work.frame, work.stage, work.region, work.destination, work.cluster.block.lanes,
      work.stage.reduced(), [&](const ThreadMapping& mapping) { Reduction(work, mapping).emit(); });
}

}  // namespace frit::codegen::gpu
