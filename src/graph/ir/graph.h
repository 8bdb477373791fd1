/// A graph as the compiler takes it: a plain list, cut loose from nodes and storage.
#pragma once

#include <string>
#include <vector>

#include "graph/ir/node.h"

namespace frit::graph {

struct Instruction : Primitive {
  /// Positions of earlier instructions.
  std::vector<int> operands = {};
  OriginRef origin = nullptr;
  /// The position, before any rewrite, of the instruction that this one stands for.
  int source = -1;
  /// Of its node. It only guides the order of the work, so cache keys leave it out.
  int64_t serial = 0;
};

/// A Buffer instruction's `bits` hold its place in the list of inputs.
struct Input {
  SymbolicStrides strides;
  /// Nothing reads it after the run, so a result may take over its memory. It is row-major.
  bool donated = false;
  /// In a graph for a GPU: a 0-d value in the host's memory, which kernels get as a parameter.
  bool by_value = false;
  /// Unless 0, its values never change, and are those of any other input with this number.
  int64_t identity = 0;
};

struct Output {
  int instruction = 0;
  SymbolicStrides strides;
};

struct Graph {
  std::vector<Instruction> instructions;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  /// Every size symbol that it holds, in the order in which a run gives their values.
  std::vector<Dim> symbols;

  const Instruction& operator[](int position) const { return instructions[position]; }
  int size() const { return static_cast<int>(instructions.size()); }
};

/// Whether it lists or holds a size symbol.
bool is_symbolic(const Graph& graph);

/// The name that a user knows an instruction by: "sum" for a Reduce that adds.
std::string_view display_name(const Primitive& primitive);
/// Such as "attention (model.cpp:12)", or nothing.
std::string describe(const OriginRef& origin);
std::string to_string(const Graph& graph);

}  // namespace frit::graph
