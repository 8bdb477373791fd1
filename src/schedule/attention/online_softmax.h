/// Sums of exp(x - peak) need not wait for the peak of a long row. They can use the peak so far,
/// and be rescaled whenever it rises. This finds such sums; rescaling.h turns them into
/// recurrences.
///
///   m[i]    = max over j of x[i, j]                      the peak
///   e[i, j] = exp(x[i, j] - m[i])
///   t[i]    = sum over j of e[i, j]                      in proportion to exp(-m)
///   y[i, d] = sum over j of e[i, j] / t[i] * v[j, d]     in proportion to exp(-m) / t
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "schedule/ir/stage.h"
#include "schedule/target.h"

namespace frit::schedule {

struct Stream {
  /// A step that is free of the peak, by which weights are multiplied, divided or selected. Or else
  /// a Cast of them.
  struct Factor {
    int stage = kAbsent;
    int step = kAbsent;
    graph::Op op = graph::Op::Mul;
  };
  struct Sum {
    int stage = kAbsent;
    /// Its axis for each of the peak's.
    std::vector<int> rows;
    /// The place in `sums` of the total that its terms are divided by, if any.
    int total = kAbsent;
    std::vector<Factor> factors = {};
    /// It adds up the weights themselves.
    bool is_total = false;
  };

  int peak = kAbsent;
  std::vector<Sum> sums = {};
  /// The stages that need the peak or a sum in some other way, and so only once the row has ended.
  std::vector<int> waiting = {};
  /// The stages that use the peak all along the row, each with its axis for that.
  std::vector<std::pair<int, int>> walking = {};
  /// The steps of those that are exp(x - peak), each after its stage.
  std::vector<std::pair<int, int>> weights = {};
  /// The peak, the totals, and the values that are simple functions of one of those.
  std::vector<int> of_rows = {};
};

bool is_peak(const Pipeline& pipeline, const Stage& stage);
/// `later` are the stages after the peak's, in order. A weight that is rounded to another dtype
/// cannot be rescaled, so it is followed only on request.
Stream follow_peak(const Pipeline& pipeline, int id, std::span<const int> later,
                   bool through_casts = false);

/// For each peak among some stages, which are in order. It follows casts.
std::vector<Stream> follow_peaks(const Pipeline& pipeline, std::span<const int> stages);

/// Among some stages, which are in order. The rows must be long, and one of the stages a
/// contraction.
std::optional<Stream> find_stream(const Pipeline& pipeline, std::span<const int> stages,
                                  const Target& target);

/// For each stream, the stages from the contraction that makes its rows to the last of its sums.
/// They gain by being in one cluster, though no two of them may.
std::vector<std::vector<int>> stages_of_streams(const Pipeline& pipeline, const Target& target);

}  // namespace frit::schedule
