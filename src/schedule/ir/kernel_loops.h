/// The loops of a kernel, beyond its tiles and its stages' own. Code generation chooses none.
#pragma once

#include <array>
#include <optional>
#include <variant>
#include <vector>

#include "schedule/ir/loop_nest.h"

namespace frit::schedule {

/// Neighbouring Maps that run as one.
struct SharedLoop {
  /// One more result, and a load of the place where it goes, whose value nothing uses.
  struct SideResult {
    int step = kAbsent;
    int place = kAbsent;
  };

  /// That of the last Map, with the steps of all.
  LoopNest nest;
  std::vector<SideResult> others;
};

/// In a Reduce, one coordinate of the load at `step` is `stride` * results + `dilation` * taps +
/// ...
struct SlidingWindow {
  int results = kAbsent;
  int taps = kAbsent;
  int step = kAbsent;
  int64_t stride = 0;
  int64_t dilation = 0;
};

struct ContractionLoops {
  /// A Map that fills an operand's panel. Its last axis stands for the `joined` ones too.
  struct Packing {
    LoopNest nest;
    AxisSet joined = 0;
  };

  /// None for an operand that is read in place.
  std::array<std::optional<Packing>, 2> packings = {};
  /// From the member's tile to its slot, if it has one.
  std::optional<LoopNest> copy_out = std::nullopt;
};

/// What runs for one member in each tile, or for `count` members that share a loop.
struct Section {
  int first = 0;
  int count = 1;
  /// For each Check that can fail, a Map of that step, which reports what the member will clamp.
  std::vector<LoopNest> checks = {};
  std::variant<std::monostate, SharedLoop, SlidingWindow, ContractionLoops> loops = {};
};

struct KernelLoops {
  /// A Map of one constant, for the tile of a carried member.
  struct Fill {
    int member = 0;
    LoopNest nest;
  };

  std::vector<Section> sections;
  /// Before the first tile, and before that of a second walk.
  std::vector<Fill> starts;
  std::vector<Fill> restarts;
};

}  // namespace frit::schedule
