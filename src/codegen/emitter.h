/// All that the shared code generation knows of the difference between a CPU and a GPU.
#pragma once

#include <array>
#include <functional>

#include "codegen/kernel/frame.h"
#include "codegen/kernel/point.h"

namespace frit::codegen {

/// One section's share of one tile.
struct Work {
  Frame& frame;
  const schedule::Cluster& cluster;
  const schedule::Section& section;
  /// The last of the section.
  const schedule::Member& member;
  const Stage& stage;
  const Region& region;
  const Location& destination;
  /// Where it is false, a reduction combines its result with what the destination holds.
  Value is_first;

  DType dtype() const { return frame.pipeline().value(stage.value).dtype; }
  /// For a Contract, and an operand that is not read in place.
  const schedule::ContractionLoops::Packing& packing(int side) const {
    return std::get<schedule::ContractionLoops>(section.loops).packings[side].value();
  }
};

struct Emitter {
  /// Gives `body` each task that falls to one worker.
  void (*for_each_task)(Builder& builder, const schedule::Cluster& cluster,
                        const std::function<void(Value task)>& body);
  /// In the order of `LoopNest::kind`. A contraction leaves its result in the member's tile, if it
  /// has one.
  std::array<void (*)(const Work&), std::variant_size_v<decltype(LoopNest::kind)>> emit_kind;
  /// Whatever the threads must do before one may read what another has written.
  void (*end_section)(Builder& builder);
  /// A Map that is no stage. Where `is_first` is given and false, it adds its result to what the
  /// destination holds.
  void (*emit_copy)(Frame& frame, const LoopNest& nest, const Region& region,
                    const Location& destination, Value is_first);
  /// Evaluates a Map at each of its points, some perhaps more than once.
  void (*for_each_point)(Frame& frame, const LoopNest& nest, const Region& region,
                         const std::function<void(const Point&)>& visit);
  /// If registers carry a member's values on to later members: drops the uses of scratch that this
  /// makes needless, and returns the greatest offset of a buffer that is left, or -1. Otherwise
  /// null.
  int64_t (*trim_scratch)(Kernel& kernel);

  /// Unless it is 1, pointers keep this alignment, and a vector starts at a multiple of its length.
  int64_t vector_alignment;
  bool passes_sizes_by_value;

  bool keeps_tiles_in_registers() const { return trim_scratch != nullptr; }
};

const Emitter& emitter_of(const schedule::Target& target);

}  // namespace frit::codegen
