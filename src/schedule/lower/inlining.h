/// What it costs to recompute an instruction at each use, and whether that beats storing it.
#pragma once

#include <vector>

#include "graph/ir/graph.h"
#include "schedule/ir/pipeline.h"

namespace frit::schedule {

/// About how many rows or columns of a contraction share one packed copy of the other operand.
inline constexpr double kTileEdge = 256;

/// The reduced extents of a Reduce or a Contract.
Shape reduced_extents(const graph::Graph& graph, const graph::Instruction& instruction);

/// Whether an instruction can be written as an expression. A tiny reduction can: it is unrolled.
bool can_inline(const graph::Graph& graph, const graph::Instruction& instruction);

/// For each instruction, whether it is stored whatever its uses are. One kind would keep large
/// temporaries alive if inlined: many at once, as in a long sum of products, or one of which it
/// needs little, while others are made. The other is a Pad that overlapping windows slide over: a
/// copy costs a CPU less than testing the edges in each window.
std::vector<bool> always_stored(const graph::Graph& graph, bool copies_padding);

/// For each instruction, the cost of one element if all that can be inlined into it is.
std::vector<double> recomputation_costs(const graph::Graph& graph,
                                        const std::vector<bool>& is_copied);

/// How often a stage evaluates an expression that varies with `axes`.
double evaluations(const Stage& stage, AxisSet axes);

/// Compares `evaluations` of an element at `cost` with computing `elements` once and loading them.
bool inlining_pays(double cost, double evaluations, double elements);

}  // namespace frit::schedule
