/// A graph as the compiler takes it: a plain list, cut loose from nodes and storage.
#pragma once

#include <string>
#include <vector>

#include "graph/node.h"

namespace frit::graph {

struct Instruction : Primitive {
  /// Positions of earlier instructions.
  std::vector<int> operands = {};
  OriginRef origin = nullptr;
  /// The position, before any rewrite, of the instruction that this one stands for.
  int source = -1;
};

/// A Buffer instruction's `bits` hold its place in the list of inputs.
struct Input {
  Strides strides;
  /// Nothing reads it after the run, so a result may take over its memory. It is row-major.
  bool donated = false;
};

struct Output {
  int instruction = 0;
  Strides strides;
};

struct Graph {
  std::vector<Instruction> instructions;
  std::vector<Input> inputs;
  std::vector<Output> outputs;

  const Instruction& operator[](int position) const { return instructions[position]; }
  int size() const { return static_cast<int>(instructions.size()); }
};

/// The name that a user knows an instruction by: "sum" for a Reduce that adds.
std::string_view display_name(const Primitive& primitive);
/// Such as "attention (model.cpp:12)", or nothing.
std::string describe(const OriginRef& origin);
std::string to_string(const Graph& graph);

}  // namespace frit::graph
