/// The state of `lower`. lower.cpp chooses homes and makes stages; expand.cpp writes their bodies.
#pragma once

#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "graph/ir/graph.h"
#include "schedule/backend.h"
#include "schedule/ir/pipeline.h"
#include "schedule/lower/decoding.h"
#include "schedule/lower/inlining.h"
#include "schedule/lower/views.h"

namespace frit::schedule {

/// One place where an instruction is read.
struct Use {
  int stage = kAbsent;
  Coordinates coordinates;
  std::vector<Index> guard = {};

  friend bool operator==(const Use&, const Use&) = default;
};

class Lowering {
 public:
  Lowering(const graph::Graph& graph, const Backend& backend, bool fuse)
      : graph_(graph),
        backend_(backend),
        fuse_(fuse),
        is_copied_(always_stored(graph, fuse && backend.copies_padding)),
        costs_(recomputation_costs(graph, is_copied_)),
        is_decoding_(find_decoding(graph)),
        uses_(graph.size()),
        value_of_(graph.size(), kAbsent),
        check_of_(graph.size()) {}

  Pipeline run() &&;

 private:
  // Steps live in one pool until the end. A use reserves its step, and the instruction fills it in.
  int step(Expr expr);
  static Expr apply(graph::Op op, DType dtype, std::vector<int> operands);
  /// Stands for another step, and is gone once bodies are gathered.
  static Expr same_as(int other);
  int use(int id, Use where);
  int use_broadcast(int id, const Use& where);
  void gather_body(Stage& stage) const;

  // Choosing a home.
  void visit(int id);
  bool should_inline(int id) const;

  // Instructions as expressions.
  Expr load(int id, const Use& where) const;
  Expr expand(int id, const Use& where);
  void note(int stage, int id);
  int expand_view(int id, const Use& where);
  /// The terms of a reduction, at `where` for the kept axes and `reduced` for the others.
  std::vector<int> terms(int id, const Use& where, const Coordinates& reduced);
  Expr unroll(int id, const Use& where);

  // Indices that come from tensors.
  /// The value of an index tensor as an expression of the axes, if it is made of iotas and sizes.
  std::optional<Index> affine_value(int id, const Coordinates& coordinates, int& budget) const;
  /// Operand `operand` of `id` as the first of positions that run over `span` of an axis.
  Index checked_index(int id, size_t operand, const Dim& extent, const Dim& span, const Use& where);
  /// The start of the `n`th run of a Slice or an Update, whose region has the shape `region`.
  Index run_start(int id, size_t n, const Shape& region, const Use& where);
  Coordinates indices(int id, size_t first_operand, const Use& where);

  // Instructions as stages.
  int input_value(int id);
  int new_value(int id, const SymbolicStrides* strides = nullptr);
  /// It is a Map until it is given another kind.
  int new_stage(int value);
  /// Gives a stage an axis for each extent but those of one, and returns their coordinates.
  Coordinates add_axes(int stage, const Shape& extents, AxisSet* added = nullptr);
  /// A Map that copies instruction `id` into `value`.
  void copy_into(int value, int id);
  void request_output(int output);
  /// A copy of a scan or a sort is a plain Map, which keeps no axis of one element.
  static void drop_unit_axes(ValueInfo& value);
  void lower_store(int id);
  void lower_to_stage(int id);
  void lower_reduction(int id, int stage_id);
  void lower_ordered(int id, int stage_id);
  /// The scatter overwrites a copy of its base. Where it can, run_in_place drops that copy.
  void lower_scatter(int id, int stage_id);

  const graph::Graph& graph_;
  const Backend& backend_;
  const bool fuse_;
  const std::vector<bool> is_copied_;
  const std::vector<double> costs_;
  const std::vector<bool> is_decoding_;
  std::vector<bool> reads_memory_;
  std::vector<bool> reads_temporary_;
  Pipeline pipeline_;
  std::vector<Expr> pool_;
  /// For each instruction, its uses and the steps that they reserved.
  std::vector<std::vector<std::pair<Use, int>>> uses_;
  std::unordered_multimap<size_t, std::pair<int, size_t>> use_by_hash_;
  std::vector<int> steps_in_stage_;
  std::vector<int> value_of_;
  std::unordered_map<int, int> value_of_input_;
  /// For each instruction, the check of each operand that has one.
  std::vector<std::map<size_t, int>> check_of_;
};

}  // namespace frit::schedule
