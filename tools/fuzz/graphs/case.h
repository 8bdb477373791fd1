/// A graph over placeholders, with the data and the settings to run it on.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "frit/mesh.h"
#include "reference/reference.h"
#include "support/host_array.h"
#include "support/inputs.h"

namespace frit::test {

/// The ways into the compiler. small_machine.h describes the last.
enum class Route : uint8_t { EvalTogether, EvalInTurn, Compile, Program, SmallMachine };

struct Case {
  struct Input {
    graph::NodeRef placeholder;
    /// Its value. Inputs that share this node overlap when they run.
    graph::NodeRef memory;
    /// It is copied to memory that frit owns and may overwrite. A program takes no such input.
    bool donated = false;
    /// It is promised not to change. Only the last two routes take such a promise.
    bool is_constant = false;
  };
  struct Result {
    graph::NodeRef value;
    /// These two are for the last two routes. A result with a destination is stored over that
    /// placeholder.
    Striding striding = Striding::RowMajor;
    graph::NodeRef destination = {};
  };

  std::vector<Input> inputs;
  std::vector<Result> results;
  Route route = Route::EvalTogether;
  /// Views of inputs share their memory, as the API has it, and do not reach the compiler.
  bool aliases_views = false;
  bool fusion = true;
  /// Absent, FRIT_THREADS decides.
  std::optional<int> threads = std::nullopt;
  /// Extents of its inputs that a test of symbolic sizes replaces (resize.h).
  std::vector<int64_t> resizable;
  /// These are for the first three routes (mesh.h). The seed chooses the placements.
  std::optional<Mesh> mesh = std::nullopt;
  uint64_t seed = 0;
  bool adds_gradients = false;

  std::vector<graph::NodeRef> roots() const;
  const Input& input_of(const graph::Node& placeholder) const;
  /// Drops the inputs that no result reads or overwrites.
  void drop_unused_inputs();
};

std::vector<Estimates> expected_values(const Case& test);
/// Whether every index is in range.
bool is_valid(const Case& test);
std::string to_string(const Case& test);

/// The same values, in new memory.
Case with_row_major_inputs(Case test);
/// With the values of each input but the constants in reverse order, in memory of the same kind.
Case with_other_arguments(Case test);
/// With one added to each floating constant.
Case with_other_constants(Case test);

/// For a Contract, and otherwise 0.
Dim count_products(const graph::Node& node);

HostArray array_of(const graph::Node& like, Striding striding);
/// With the strides that it has.
HostArray writable_copy(const graph::Node& memory);
/// An input in frozen memory.
Case::Input input_from(HostArray array);

/// Copies a graph. `replace` sees each node with its copied operands, and returns a node to stand
/// for it, or null for a plain copy.
using Replace =
    std::function<graph::NodeRef(const graph::Node&, const std::vector<graph::NodeRef>& operands)>;
std::vector<graph::NodeRef> copy_graph(std::span<const graph::NodeRef> roots,
                                       const Replace& replace);

}  // namespace frit::test
