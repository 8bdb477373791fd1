/// Online softmax: sums of exp(x - m) need not wait for the maximum m of a long row. They can use a
/// running maximum, and be rescaled whenever it rises. This finds such sums, and rescaling.h makes
/// recurrences of them.
///
///   m[i]    = max over j of x[i, j]                      the maximum
///   e[i, j] = exp(x[i, j] - m[i])                        the weights
///   t[i]    = sum over j of e[i, j]                      the denominator, in proportion to exp(-m)
///   y[i, d] = sum over j of e[i, j] / t[i] * v[j, d]     in proportion to exp(-m) / t
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "schedule/schedule.h"

namespace frit::schedule {

bool is_row_maximum(const Pipeline& pipeline, const Stage& stage);
/// `later` are the stages after the maximum's, in order. A weight that is rounded to another dtype
/// rounds differently once it is rescaled, so it is followed only on request.
OnlineSoftmax follow_maximum(const Pipeline& pipeline, int id, std::span<const int> later,
                             bool through_casts = false);

/// For each maximum among some stages, which are in order. It follows casts.
std::vector<OnlineSoftmax> follow_maxima(const Pipeline& pipeline, std::span<const int> stages);

/// Among some stages, which are in order. The rows must be long, and one of the stages a
/// contraction.
std::optional<OnlineSoftmax> find_online_softmax(const Pipeline& pipeline,
                                                 std::span<const int> stages, const Target& target);

/// Adds a group for each: the stages from the contraction that makes its rows to the last of its
/// sums.
void group_online_softmax(Schedule& schedule);
std::vector<std::vector<int>> online_softmax_groups(const Pipeline& pipeline, const Target& target);

}  // namespace frit::schedule
