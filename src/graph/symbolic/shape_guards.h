/// Builders accept what is not provably wrong, so a symbolic graph is right only for some values of
/// its symbols. Its kernels serve the values for which it is right and no tensor is empty.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/ir/graph.h"
#include "graph/symbolic/symbolic.h"

namespace frit::graph {

/// A graph for the kernels, and the Dims that must not be negative for it to stand for the
/// original.
struct Assumed {
  /// Absent if the conditions can never all hold.
  std::optional<Graph> graph;
  std::vector<Dim> conditions;
};

/// Gives sizes that must be equal the same symbol, and narrows each range to what the conditions
/// leave of it. Throws if the graph has a symbol that it does not list.
///
///   x[S] + y[T], then its first 512 - S   ->   x[S] + y[S],  1 <= S <= 511,  given that S == T
Assumed assume_usual_sizes(const Graph& graph);

/// The static graph for some values of the symbols, which may make tensors empty. Throws what is
/// wrong with them, as an IndexError for a position outside its axis.
Graph specialize(const Graph& graph, std::span<const int64_t> values);

Graph substituted(Graph graph, Substitution::Rule rule);

/// Drops what the builders would not have made, had they known that it is empty.
Graph without_empty_work(const Graph& graph);

/// Throws unless each comes from `size_symbol`, and has a name of its own.
void check_symbols(std::span<const Dim> symbols);

/// Throws unless there is a value for each symbol, within its range.
void check_values(std::span<const Dim> symbols, std::span<const int64_t> values);

/// Such as "B = 2, S = 17".
std::string describe_values(std::span<const Dim> symbols, std::span<const int64_t> values);

}  // namespace frit::graph
