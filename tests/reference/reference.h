/// A naive evaluator of graphs, which shares nothing with the scheduler or the code generator.
///
/// It gives each element the set of values that frit's numerics allow, and no more:
///
///   integers, views, exactly rounded float ops    one value, with the sign of a zero
///   elementary functions                          within 4 ULP
///   a product that is then added                  rounded or not, as in an FMA
///   sums of n terms, in any order                 exact if no partial sum needs rounding, and else
///                                                 within min(n + 1, 1024) roundings of sum(|x|)
///   a scatter that adds or multiplies             in order, but in any on a mesh or by default a
///   GPU
///
/// Later ops take those intervals as their operands, so errors grow only as the graph amplifies
/// them. Where an interval leaves a comparison, an order or an index open, the result is unknown.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "graph/ir/node.h"
#include "reference/estimate.h"

namespace frit::test {

/// The node in memory that each placeholder stands for.
using Bindings = std::map<const graph::Node*, graph::NodeRef>;

/// The elements of each root, in row-major order. A bad index throws IndexError.
std::vector<Estimates> reference_values(std::span<const graph::NodeRef> roots,
                                        const Bindings& bindings = {});

/// The elements of a node that is in memory, on any device.
Estimates elements_of(const graph::Node& node);

/// Empty if `expected` admits every element of `actual`, and otherwise the first few that differ.
std::string describe_mismatch(const Estimates& expected, const graph::Node& actual);

/// How many elements could take any value, so that comparing them checks nothing.
int64_t count_unknown(const Estimates& estimates);

}  // namespace frit::test
