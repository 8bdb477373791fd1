#include "schedule/lower/decoding.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "schedule/lower/inlining.h"

namespace frit::schedule {
namespace {

using graph::Op;

/// A value is wider than another if it takes this many times the bytes.
constexpr double kWider = 1.5;
/// What is wider still has less than a bit for each float, and is rather a broadcast.
constexpr double kWidest = 32;
constexpr size_t kMostSources = 8;
constexpr size_t kMostParts = 8;

}  // namespace

std::vector<bool> find_decoding(const graph::Graph& graph) {
  const auto bytes_of = [&](int id) {
    return static_cast<double>(size_hint(graph[id].shape.numel())) *
           static_cast<double>(size_of(graph[id].dtype));
  };
  // For each instruction: those from which it is best computed, and their bytes.
  std::vector<std::set<int>> sources(graph.size());
  std::vector<double> source_bytes;
  for (int id = 0; id < graph.size(); ++id) {
    for (const int operand : graph[id].operands) {
      sources[id].insert(sources[operand].begin(), sources[operand].end());
    }
    source_bytes.push_back(
        std::transform_reduce(sources[id].begin(), sources[id].end(), 0.0, std::plus(), bytes_of));
    if (graph[id].op == Op::Buffer || !can_inline(graph, graph[id]) ||
        sources[id].size() > kMostSources || bytes_of(id) * kWider <= source_bytes[id]) {
      sources[id] = {id};
      source_bytes[id] = bytes_of(id);
    }
  }
  const auto is_wide = [&](int id) { return bytes_of(id) >= kWider * source_bytes[id]; };
  const auto is_decoded = [&](int id) {
    if (!is_wide(id) || bytes_of(id) > kWidest * source_bytes[id]) {
      return false;
    }
    const graph::Instruction& most = graph[*std::ranges::max_element(sources[id], {}, bytes_of)];
    return is_integer(most.dtype) || (graph::is_half(most.dtype) && most.op == Op::Buffer);
  };
  std::vector<bool> found(graph.size());
  for (int id = graph.size() - 1; id >= 0; --id) {
    const bool multiplies = graph[id].op == Op::Contract;
    for (int operand : graph[id].operands) {
      while (multiplies && graph::is_view(graph[operand].op) && graph[operand].op != Op::Concat) {
        operand = graph[operand].operands[0];
      }
      const graph::Instruction& step = graph[operand];
      const bool is_cheap =
          !is_floating(step.dtype) ||
          (is_wide(operand) && graph::info(step.op).cost <= graph::info(Op::Div).cost);
      if (is_cheap && !sources[operand].contains(operand) &&
          (multiplies ? source_bytes[operand] > 0 && is_decoded(operand) : found[id])) {
        found[operand] = true;
      }
    }
  }
  return found;
}

std::optional<int> concat_by_selection(graph::GraphWriter& writer,
                                       const graph::Instruction& concat) {
  const std::vector<int>& parts = concat.operands;
  if (concat.op != Op::Concat || parts.size() > kMostParts ||
      !std::ranges::all_of(parts, [&](int part) {
        return writer[part].shape == writer[parts[0]].shape && writer[part].op != Op::Buffer;
      })) {
    return std::nullopt;
  }
  const int axis = concat.attributes.axes[0];
  Shape apart = writer[parts[0]].shape;
  apart.insert(apart.begin() + axis, 1);
  Shape along(std::vector<Dim>(apart.size(), 1));
  along[axis] = std::ssize(parts);
  const int iota = writer.add(Op::Iota, DType::Int64, {along[axis]}, {});
  const int place = writer.add(Op::Reshape, DType::Int64, along, {iota});
  int chosen = writer.add(Op::Reshape, concat.dtype, apart, {parts[0]});
  for (int n = 1; n < std::ssize(parts); ++n) {
    const int is_here = writer.elementwise(Op::Equal, {place, writer.constant(n, DType::Int64)});
    chosen = writer.elementwise(
        Op::Select, {is_here, writer.add(Op::Reshape, concat.dtype, apart, {parts[n]}), chosen});
  }
  return writer.add(Op::Reshape, concat.dtype, concat.shape, {chosen});
}

}  // namespace frit::schedule
