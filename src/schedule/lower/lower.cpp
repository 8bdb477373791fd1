#include "schedule/lower/lower.h"

#include <algorithm>

#include "graph/ir/shape.h"
#include "schedule/lower/lowering.h"

namespace frit::schedule {
namespace {

using graph::Instruction;
using graph::Op;
using Kind = Expr::Kind;

/// These two bound a kernel's compile time and every recursion over a body or an index.
constexpr int kMostStepsInAStage = 256;
constexpr int kLargestIndex = 64;
/// With so few rows a contraction is bound by reading its other operand, and packing that is waste.
constexpr double kFewRows = 4;
/// So few values, made of positions and constants, vary only in outer loops.
constexpr double kTinyTable = 4;
/// A contraction hides so much work on each element that it packs, which spares a copy of an input
/// of more than so many elements.
constexpr double kCheapPrologue = 10;
constexpr int64_t kSmallCopy = 256 << 10;

/// The axes that stages and values keep: those with several elements, and that of a scan or sort.
std::vector<int> kept_axes(const Instruction& instruction) {
  const bool ordered = instruction.op == Op::Scan || instruction.op == Op::Sort;
  std::vector<int> kept = graph::first_axes(instruction.shape.rank());
  std::erase_if(kept, [&](int axis) {
    return instruction.shape[axis] == 1 && !(ordered && axis == instruction.attributes.axes[0]);
  });
  return kept;
}

Dim elements_reached(const Shape& shape, const SymbolicStrides& strides) {
  Dim reached = 1;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    reached += (shape[axis] - 1) * max(strides[axis], -strides[axis]);
  }
  return shape.numel() == 0 ? Dim(0) : reached;
}

/// The same memory, as that of what an output is a permutation of, with or without unit axes.
graph::Output behind_views(const graph::Graph& graph, graph::Output output) {
  while (true) {
    const Instruction& view = graph[output.instruction];
    if (view.op != Op::Permute && view.op != Op::Reshape) {
      return output;
    }
    const Instruction& source = graph[view.operands[0]];
    const std::vector<int> from = view.op == Op::Permute ? view.attributes.axes : kept_axes(source);
    const std::vector<int> to =
        view.op == Op::Permute ? graph::first_axes(view.shape.rank()) : kept_axes(view);
    if (!std::ranges::equal(from, to,
                            [&](int a, int b) { return source.shape[a] == view.shape[b]; })) {
      return output;
    }
    SymbolicStrides strides = Strides(source.shape.size());
    for (size_t n = 0; n < from.size(); ++n) {
      strides[from[n]] = output.strides[to[n]];
    }
    output = {view.operands[0], std::move(strides)};
  }
}

/// The same for a row-major output that is a reshape of a write, which makes a buffer anyway.
std::optional<graph::Output> behind_reshape(const graph::Graph& graph,
                                            const graph::Output& output) {
  const Instruction& view = graph[output.instruction];
  if (view.op != Op::Reshape || output.strides != graph::symbolic_row_major_strides(view.shape)) {
    return std::nullopt;
  }
  const Instruction& write = graph[view.operands[0]];
  if (write.op != Op::Scatter && write.op != Op::Update) {
    return std::nullopt;
  }
  return graph::Output{view.operands[0], graph::symbolic_row_major_strides(write.shape)};
}

/// How often a contraction reads each element of a symbolic shape once that is large. At the hinted
/// sizes a deep network's windows are too few to overlap.
double reads_when_large(const Stage& stage, AxisSet axes, const Shape& shape) {
  const auto large = [](const Dim& size) {
    return static_cast<double>(std::max<int64_t>(graph::value_at(size, graph::Scale::Huge), 1));
  };
  double reads = 1;
  for (int axis = 0; axis < stage.rank(); ++axis) {
    reads *= has(axes, axis) ? large(stage.extents[axis]) : 1;
  }
  for (const Dim& size : shape) {
    reads /= large(size);
  }
  return reads;
}

template <typename List>
List select(const List& list, const std::vector<int>& positions) {
  List selected;
  selected.reserve(positions.size());
  for (const int position : positions) {
    selected.push_back(list[position]);
  }
  return selected;
}

}  // namespace

Pipeline Lowering::run() && {
  for (const Instruction& instruction : graph_.instructions) {
    reads_memory_.push_back(instruction.op == Op::Buffer || !can_inline(graph_, instruction) ||
                            std::ranges::any_of(instruction.operands, [&](int operand) -> bool {
                              return reads_memory_[operand];
                            }));
    reads_temporary_.push_back(is_copied_[reads_temporary_.size()] ||
                               !can_inline(graph_, instruction) ||
                               std::ranges::any_of(instruction.operands, [&](int operand) -> bool {
                                 return reads_temporary_[operand];
                               }));
  }
  for (int output = 0; output < std::ssize(graph_.outputs); ++output) {
    request_output(output);
  }
  for (int id = graph_.size() - 1; id >= 0; --id) {
    visit(id);
  }
  for (const int stage : pipeline_.order()) {
    gather_body(pipeline_.edit_stage(stage));
  }
  pipeline_.reorder({pipeline_.order().rbegin(), pipeline_.order().rend()});
  return std::move(pipeline_);
}

int Lowering::step(Expr expr) {
  pool_.push_back(std::move(expr));
  return static_cast<int>(pool_.size()) - 1;
}

Expr Lowering::apply(Op op, DType dtype, std::vector<int> operands) {
  return {.kind = Kind::Apply, .dtype = dtype, .op = op, .operands = std::move(operands)};
}

Expr Lowering::same_as(int other) { return apply(Op::Detach, DType::Bool, {other}); }

int Lowering::use(int id, Use where) {
  size_t hash = static_cast<size_t>(id) * 1000003 + where.stage;
  for (const Index& coordinate : where.coordinates) {
    hash = hash * 1000003 + coordinate.hash();
  }
  for (auto [known, end] = use_by_hash_.equal_range(hash); known != end; ++known) {
    if (const auto [user, place] = known->second; user == id && uses_[id][place].first == where) {
      return uses_[id][place].second;
    }
  }
  ++steps_in_stage_[where.stage];
  use_by_hash_.emplace(hash, std::pair(id, uses_[id].size()));
  uses_[id].emplace_back(std::move(where), step({}));
  return uses_[id].back().second;
}

int Lowering::use_broadcast(int id, const Use& where) {
  return use(
      id, {where.stage, broadcast_coordinates(where.coordinates, graph_[id].shape), where.guard});
}

void Lowering::gather_body(Stage& stage) const {
  stage.gather_body(pool_, [](const Expr& copy) {
    return copy.kind == Kind::Apply && copy.op == Op::Detach ? copy.operands[0] : kAbsent;
  });
  std::ranges::reverse(stage.instructions);
}

void Lowering::visit(int id) {
  const Instruction& instruction = graph_[id];
  if (instruction.op == Op::Store) {
    lower_store(id);
    return;
  }
  if (uses_[id].empty() && value_of_[id] == kAbsent) {
    return;
  }
  const bool inlined = value_of_[id] == kAbsent && should_inline(id);
  if (!inlined) {
    lower_to_stage(id);
  }
  for (const auto& [where, reserved] : uses_[id]) {
    Expr expr = inlined ? expand(id, where) : load(id, where);
    pool_[reserved] = std::move(expr);
  }
}

bool Lowering::should_inline(int id) const {
  const Instruction& instruction = graph_[id];
  const graph::OpKind kind = graph::info(instruction.op).kind;
  if (kind == graph::OpKind::Source || !can_inline(graph_, instruction)) {
    return kind == graph::OpKind::Source;
  }
  if (is_copied_[id]) {
    return false;
  }
  const bool renames = kind == graph::OpKind::View && instruction.op != Op::Concat;
  const auto elements = static_cast<double>(size_hint(instruction.shape.numel()));
  double total = 0;
  bool is_only_multiplied = true;
  for (const auto& [where, reserved] : uses_[id]) {
    AxisSet axes = 0;
    int size = 0;
    for (const std::vector<Index>* list : {&where.coordinates, &where.guard}) {
      for (const Index& index : *list) {
        axes |= index.axes();
        size += index.size();
      }
    }
    // A window or a broadcast is far larger than what it shows, so it is never the one to store.
    const bool inflates = instruction.op == Op::Expand || instruction.op == Op::Window;
    const int leeway = inflates ? 2 : 1;
    if (steps_in_stage_[where.stage] > kMostStepsInAStage * leeway ||
        size > kLargestIndex * leeway) {
      return false;
    }
    const Stage& stage = pipeline_.stage(where.stage);
    is_only_multiplied &= stage.is<Contract>();
    total +=
        evaluations(stage, (axes & kAnyLoaded) != 0 && !stage.is<Contract>() ? stage.all_axes()
                                                                             : axes & ~kAnyLoaded);
    if (stage.is<Contract>() && !graph::is_constant(instruction.shape)) {
      total = std::max(total, elements * reads_when_large(stage, axes, instruction.shape));
    }
  }
  // A 16-bit float is widened where it is used, since the narrow form is the one to keep in memory.
  const bool widens = instruction.op == Op::Cast && instruction.dtype == DType::Float32 &&
                      graph::is_half(graph_[instruction.operands[0]].dtype);
  const bool is_tiny_table = elements <= kTinyTable && !reads_memory_[id];
  const bool saves_a_copy = is_only_multiplied && !reads_temporary_[id] &&
                            costs_[id] <= kCheapPrologue &&
                            !provably_at_most(instruction.shape.numel(), kSmallCopy);
  return renames || (fuse_ && (widens || is_decoding_[id] || is_tiny_table || saves_a_copy ||
                               inlining_pays(costs_[id], total, elements)));
}

int Lowering::input_value(int id) {
  if (!value_of_input_.contains(id)) {
    const Instruction& instruction = graph_[id];
    const auto input = static_cast<int>(instruction.attributes.bits);
    const Shape flat{elements_reached(instruction.shape, graph_.inputs[input].strides)};
    value_of_input_[id] = pipeline_.add_value({.role = ValueInfo::Input{input},
                                               .dtype = instruction.dtype,
                                               .shape = flat,
                                               .layout = Layout::strided(flat, {1}),
                                               .instruction = id});
  }
  return value_of_input_[id];
}

int Lowering::new_value(int id, const SymbolicStrides* strides) {
  const Instruction& instruction = graph_[id];
  const std::vector<int> kept = kept_axes(instruction);
  ValueInfo value{.dtype = instruction.dtype,
                  .shape = select(instruction.shape, kept),
                  .instruction = id,
                  .pinned = instruction.op == Op::Contiguous};
  if (strides != nullptr) {
    value.layout = Layout::strided(value.shape, select(*strides, kept));
  }
  return pipeline_.add_value(std::move(value));
}

int Lowering::new_stage(int value) {
  steps_in_stage_.push_back(0);
  return pipeline_.insert_before(kAbsent, {}, value);
}

Coordinates Lowering::add_axes(int stage, const Shape& extents, AxisSet* added) {
  Shape& all = pipeline_.edit_stage(stage).extents;
  Coordinates coordinates;
  for (const Dim& extent : extents) {
    coordinates.push_back(Index::axis(all.rank(), extent));
    if (extent != 1) {
      if (added != nullptr) {
        *added |= bit(all.rank());
      }
      all.push_back(extent);
    }
  }
  return coordinates;
}

void Lowering::copy_into(int value, int id) {
  const int stage = new_stage(value);
  const int result = use(id, {stage, add_axes(stage, graph_[id].shape)});
  pipeline_.edit_stage(stage).results = {result};
}

void Lowering::request_output(int output) {
  const std::optional<graph::Output> write = behind_reshape(graph_, graph_.outputs[output]);
  const graph::Output behind = write ? *write : behind_views(graph_, graph_.outputs[output]);
  const Instruction& source = graph_[behind.instruction];
  const bool is_computed_there =
      value_of_[behind.instruction] == kAbsent &&
      (write ||
       (backend_.permutes_products && source.op == Op::Contract && !can_inline(graph_, source)));
  const auto& [id, strides] = is_computed_there ? behind : graph_.outputs[output];
  const Instruction& instruction = graph_[id];
  const bool is_empty = instruction.shape.numel() == 0;
  const bool is_copy =
      value_of_[id] != kAbsent || graph::info(instruction.op).kind == graph::OpKind::Source;
  const int value = new_value(id, &strides);
  pipeline_.edit_value(value).role = ValueInfo::Output{output};
  if (!is_empty && is_copy) {
    drop_unit_axes(pipeline_.edit_value(value));
    copy_into(value, id);
  } else if (!is_empty) {
    value_of_[id] = value;
  }
}

void Lowering::drop_unit_axes(ValueInfo& value) {
  std::erase(value.shape, 1);
  if (value.layout) {
    std::erase_if(value.layout->axes, [](const auto& digits) { return digits[0].extent == 1; });
  }
}

void Lowering::lower_store(int id) {
  const std::vector<int>& x = graph_[id].operands;
  if (graph_[id].shape.numel() != 0) {
    const int value = new_value(id, &graph_.inputs[graph_[x[0]].attributes.bits].strides);
    const int destination = input_value(x[0]);
    pipeline_.edit_value(value).role = ValueInfo::Store{destination};
    copy_into(value, x[1]);
  }
}

void Lowering::lower_to_stage(int id) {
  const Instruction& instruction = graph_[id];
  if (value_of_[id] == kAbsent) {
    const SymbolicStrides strides = graph::symbolic_row_major_strides(instruction.shape);
    value_of_[id] = new_value(id, instruction.op == Op::Contiguous ? &strides : nullptr);
  }
  const int stage = new_stage(value_of_[id]);
  note(stage, id);
  if (instruction.op == Op::Scatter || instruction.op == Op::Update) {
    lower_scatter(id, stage);
  } else if (instruction.op == Op::Scan || instruction.op == Op::Sort) {
    lower_ordered(id, stage);
  } else if (!can_inline(graph_, instruction) &&
             (instruction.op == Op::Reduce || instruction.op == Op::Contract)) {
    lower_reduction(id, stage);
  } else {
    const int result = step(expand(id, {stage, add_axes(stage, instruction.shape)}));
    pipeline_.edit_stage(stage).results = {result};
  }
}

void Lowering::lower_reduction(int id, int stage_id) {
  const Instruction& instruction = graph_[id];
  Stage& stage = pipeline_.edit_stage(stage_id);
  const Use where{stage_id, add_axes(stage_id, instruction.shape)};
  const Shape extents = reduced_extents(graph_, instruction);
  AxisSet reduced = 0;
  stage.results = terms(id, where, add_axes(stage_id, extents, &reduced));
  stage.kind = Reduce{reduced, instruction.attributes.combiner};
  if (instruction.op == Op::Contract) {
    Contract contract{.k = reduced};
    const int first_column = graph_[instruction.operands[0]].shape.rank() - extents.rank();
    for (int axis = instruction.attributes.axes[0]; axis < instruction.shape.rank(); ++axis) {
      (axis < first_column ? contract.rows : contract.columns) |= where.coordinates[axis].axes();
    }
    const auto has_many = [&](AxisSet axes) {
      return stage.points(axes) > kFewRows ||
             graph::value_at(stage.length_of(axes), graph::Scale::Small) > kFewRows;
    };
    if (has_many(contract.rows) && has_many(contract.columns) && instruction.dtype != DType::Bool) {
      stage.kind = std::move(contract);
    }
  }
}

void Lowering::lower_ordered(int id, int stage_id) {
  const Instruction& instruction = graph_[id];
  const Shape& shape = graph_[instruction.operands[0]].shape;
  const std::vector<int> kept = kept_axes(instruction);
  Stage& stage = pipeline_.edit_stage(stage_id);
  const auto along =
      static_cast<int>(std::ranges::find(kept, instruction.attributes.axes[0]) - kept.begin());
  if (instruction.op == Op::Scan) {
    stage.kind = Scan{along, instruction.attributes.combiner};
  } else {
    const int axis = instruction.attributes.axes[0];
    Dim first = pipeline_.value(stage.value).output() == kAbsent ? instruction.shape[axis] : Dim(0);
    for (const auto& [where, reserved] : uses_[id]) {
      first = min(first, max(where.coordinates[axis].range().low, 0));
    }
    stage.kind = Sort{along, first};
  }
  stage.extents = select(shape, kept);
  Coordinates coordinates(shape.size());
  for (int axis = 0; axis < stage.rank(); ++axis) {
    coordinates[kept[axis]] = stage.position(axis);
  }
  stage.results = {use(instruction.operands[0], {stage_id, coordinates})};
}

void Lowering::lower_scatter(int id, int stage_id) {
  const Instruction& instruction = graph_[id];
  const std::vector<int>& x = instruction.operands;
  const Shape& region = graph_[x[1]].shape;
  const Use where{stage_id, add_axes(stage_id, region)};
  Coordinates write = instruction.op == Op::Scatter ? indices(id, 2, where) : where.coordinates;
  for (size_t n = 0; n < instruction.attributes.axes.size(); ++n) {
    Index& coordinate = write[instruction.attributes.axes[n]];
    coordinate = run_start(id, n, region, where) + coordinate * instruction.attributes.steps[n];
  }
  Stage& stage = pipeline_.edit_stage(stage_id);
  stage.kind = Scatter{select(write, kept_axes(instruction)), instruction.attributes.combiner};
  stage.results = {use(x[1], where)};
  if (graph_[x[0]].op != Op::Empty) {
    const int base = new_value(id);
    pipeline_.edit_value(value_of_[id]).replaces = base;
    copy_into(base, x[0]);
  }
}

Expr Lowering::load(int id, const Use& where) const {
  return {.kind = Kind::Load,
          .dtype = graph_[id].dtype,
          .value = value_of_[id],
          .index = select(where.coordinates, kept_axes(graph_[id])),
          .guard = where.guard};
}

void lower(Schedule& schedule) {
  schedule.pipeline = Lowering(schedule.graph, backend_of(schedule.target), schedule.fuse).run();
}

}  // namespace frit::schedule
