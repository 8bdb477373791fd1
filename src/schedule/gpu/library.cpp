#include "schedule/gpu/library.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "graph/ir/shape.h"
#include "graph/symbolic/symbolic.h"
#include "schedule/attention/online_softmax.h"
#include "schedule/gpu/activation.h"
#include "schedule/gpu/block.h"
#include "schedule/gpu/epilogue.h"
#include "schedule/gpu/loops.h"
#include "schedule/gpu/tensor_cores.h"
#include "schedule/layout/contraction.h"

namespace frit::schedule::gpu {
namespace {

/// Fewer multiplications take no longer than a launch, so they are better fused with their
/// neighbours.
constexpr double kLeastPoints = 1 << 22;
/// With a shorter side, moving the operands and the result takes longer than multiplying.
constexpr double kLeastSide = 16;
/// Tensor cores repay copying the windows of a 16-bit convolution, if each copied element is used
/// so often, and the copy has at most so many elements.
constexpr double kLeastWindowReuse = 64;
constexpr double kLargestWindowCopy = 1 << 29;

AxisSet side_of(const Stage& stage, int side) { return side == 0 ? stage.rows() : stage.columns(); }

/// The stride of several axes as one, if they lie end to end.
std::optional<Dim> joint_stride(const Stage& stage, const Index& address, AxisSet axes) {
  if (!address.is_affine() || (address.axes() & kAnyLoaded) != 0) {
    return std::nullopt;
  }
  Dim stride = axes == 0 ? Dim(0) : *address.stride(std::bit_width(axes) - 1);
  for (int axis = 0; axis < stage.rank(); ++axis) {
    const AxisSet later = axes & ~(bit(axis + 1) - 1);
    if (has(axes, axis) && *address.stride(axis) != stride * stage.length_of(later)) {
      return std::nullopt;
    }
  }
  return stride;
}

std::optional<MatrixStrides> as_matrix(const Stage& stage, const Index& address, AxisSet rows,
                                       AxisSet columns) {
  const std::optional<Dim> row = joint_stride(stage, address, rows);
  const std::optional<Dim> column = joint_stride(stage, address, columns);
  const std::optional<Dim> batch = joint_stride(stage, address, stage.batch());
  const bool is_plain =
      row && column && batch && graph::provably_at_most(0, *batch) &&
      ((*column == 1 && graph::provably_at_most(stage.length_of(columns), *row)) ||
       (*row == 1 && graph::provably_at_most(stage.length_of(rows), *column)));
  return is_plain ? std::optional(MatrixStrides{*row, *column, *batch}) : std::nullopt;
}

/// `value` has the axes of the stage's own value.
std::optional<MatrixStrides> as_result(const Pipeline& pipeline, const Stage& stage, int value) {
  const std::optional<MatrixStrides> result =
      as_matrix(stage, pipeline.address(value, stage.destination()), stage.rows(), stage.columns());
  const bool lies_apart =
      result &&
      (stage.batch() == 0 ||
       graph::provably_at_most(result->row * stage.length_of(stage.rows()), result->batch));
  return lies_apart && result->column == 1 ? result : std::nullopt;
}

/// The dtype that a step was widened from, also where zeros have been put around it since.
DType narrow_dtype(const Body& body, int step) {
  const Expr& expr = body[step];
  if (expr.kind == Expr::Kind::Apply && expr.op == graph::Op::Select) {
    const Expr& fill = body[expr.operands[2]];
    if (fill.kind == Expr::Kind::Constant && fill.bits == 0) {
      return narrow_dtype(body, expr.operands[1]);
    }
  }
  return body[before_widening(body, step)].dtype;
}

class Calls {
 public:
  explicit Calls(Schedule& schedule) : pipeline_(schedule.pipeline), target_(schedule.target) {}

  void run(const std::vector<std::vector<int>>& groups) {
    for (const int id : std::vector(pipeline_.order())) {
      if (is_worth_a_call(stage(id)) &&
          !prefers_tensor_cores(pipeline_, stage(id), target_.gpu.value()) &&
          std::ranges::count(std::views::join(groups), id) == 0) {
        make_call(id);
      }
    }
  }

 private:
  Stage& stage(int id) { return pipeline_.edit_stage(id); }

  static DType operand_dtype(const Stage& stage) {
    const auto narrow = [&](int side) { return narrow_dtype(stage.body, stage.results[side]); };
    return narrow(0) == narrow(1) ? narrow(0) : stage.body[stage.results[0]].dtype;
  }

  /// Whether an operand shows the elements of its source several times over.
  bool has_windows(const Stage& stage, int side) const {
    return std::ranges::any_of(stage.body.exprs, [&](const Expr& load) {
      return load.kind == Expr::Kind::Load && (load.axes & side_of(stage, side)) != 0 &&
             (load.axes & stage.reduced()) != 0 &&
             graph::provably_at_most(pipeline_.value(load.value).shape.numel() * 2,
                                     stage.length_of(load.axes));
    });
  }

  bool is_worth_a_call(const Stage& stage) const {
    const auto is_long = [&](AxisSet axes) { return points_if_large(stage, axes) >= kLeastSide; };
    if (!stage.is<Contract>() || !is_floating(operand_dtype(stage)) ||
        points_if_large(stage) < kLeastPoints || !is_long(stage.reduced()) ||
        !(is_long(stage.rows()) || is_long(stage.columns()))) {
      return false;
    }
    // Only a kernel can test an index that no load depends on.
    const auto is_used = [&](int check) {
      return std::ranges::any_of(stage.results, [&](int result) {
        Body body;
        BodyCopier copier(stage.body.exprs, body);
        copier.copy(result);
        return copier.has_copied(check);
      });
    };
    return std::ranges::all_of(stage.checks, is_used) &&
           std::ranges::all_of(std::array{0, 1}, [&](int side) {
             const AxisSet needed = side_of(stage, side) | stage.reduced();
             const AxisSet other = side_of(stage, 1 - side);
             return (stage.body[stage.results[side]].axes & needed) == needed &&
                    (!has_windows(stage, side) || (graph::is_half(operand_dtype(stage)) &&
                                                   stage.points(other) >= kLeastWindowReuse &&
                                                   stage.points(~other) <= kLargestWindowCopy));
           });
  }

  std::optional<MatrixStrides> as_operand(const Stage& stage, int side) const {
    const Expr& load = stage.body[stage.results[side]];
    if (load.kind != Expr::Kind::Load || !load.guard.empty()) {
      return std::nullopt;
    }
    return side == 0 ? as_matrix(stage, pipeline_.address(load), stage.rows(), stage.reduced())
                     : as_matrix(stage, pipeline_.address(load), stage.reduced(), stage.columns());
  }

  /// The copy is contiguous along the same side as its source.
  void copy_operand(int id, int side) {
    const Stage before = stage(id);
    const AxisSet axes = before.body[before.results[side]].axes;
    const int copy = pipeline_.extract(id, before.results[side]);
    std::vector<int> in_product = graph::first_axes(before.rank());
    std::erase_if(in_product, [&](int axis) { return !has(axes, axis); });
    const bool terms_last =
        has(before.reduced(),
            in_product[choose_loops(stage(copy), pipeline_.addresses(), {}, target_).vector_axis]);
    std::vector<int> order = graph::first_axes(stage(copy).rank());
    const AxisSet own = side_of(before, side);
    for (const AxisSet later : {own | before.reduced(), terms_last ? before.reduced() : own}) {
      std::ranges::stable_partition(order, [&](int axis) { return !has(later, in_product[axis]); });
    }
    ValueInfo& value = pipeline_.edit_value(stage(copy).value);
    value.layout = Layout::dense(value.shape, order);
    stage(copy).instructions.clear();
  }

  /// Aims the product at a new matrix, and adds a Map from there to where it was to go.
  void copy_result(int id) {
    const int result = stage(id).value;
    const ValueInfo wanted = pipeline_.value(result);
    std::vector<int> order = contract_order(stage(id));
    order.resize(wanted.shape.size());
    pipeline_.redirect(id, pipeline_.add_value({.dtype = wanted.dtype,
                                                .shape = wanted.shape,
                                                .layout = Layout::dense(wanted.shape, order),
                                                .instruction = wanted.instruction}));
    pipeline_.insert_after(id, copy_of(stage(id).value, wanted.dtype, wanted.shape), result);
  }

  void make_call(int id) {
    const DType dtype = operand_dtype(stage(id));
    for (int& result : stage(id).results) {
      result = narrowed(stage(id).body, result, dtype);
    }
    stage(id).tidy_body();
    for (const int side : {0, 1}) {
      if (!as_operand(stage(id), side)) {
        copy_operand(id, side);
      }
    }
    if (!as_result(pipeline_, stage(id), stage(id).value)) {
      copy_result(id);
    }
    Stage& call = stage(id);
    call.as<Contract>().library_call = {
        .operand_dtype = dtype,
        .result_dtype = pipeline_.value(call.value).dtype,
        .uses_tf32 = dtype == DType::Float32 && target_.gpu.value().allows_tf32,
        .batch = call.length_of(call.batch()),
        .rows = call.length_of(call.rows()),
        .columns = call.length_of(call.columns()),
        .k = call.length_of(call.reduced()),
        .left = as_operand(call, 0).value(),
        .right = as_operand(call, 1).value(),
        .result = as_result(pipeline_, call, call.value).value()};
  }

  Pipeline& pipeline_;
  const Target& target_;
};

/// The Map's value is then written earlier, so it must overwrite nothing.
void absorb(Pipeline& pipeline, int id, int map_id) {
  Stage& call = pipeline.edit_stage(id);
  MatrixProduct& product = call.as<Contract>().library_call.value();
  const Stage& map = pipeline.stage(map_id);
  const ValueInfo& target = pipeline.value(map.value);
  const std::optional<Activation> activation = as_activation(map, call.value);
  if (!activation || target.replaces != kAbsent ||
      (*activation != Activation::None && product.result_dtype != product.operand_dtype) ||
      target.shape != pipeline.value(call.value).shape || !as_result(pipeline, call, map.value)) {
    return;
  }
  product.activation = *activation;
  product.result = as_result(pipeline, call, map.value).value();
  std::ranges::copy(map.instructions, std::back_inserter(call.instructions));
  pipeline.remove(map_id);
  pipeline.redirect(id, map.value);
}

}  // namespace

void choose_library_calls(Schedule& schedule) {
  if (schedule.target.gpu.value().has_library) {
    Calls(schedule).run(schedule.fuse ? online_softmax_groups(schedule.pipeline, schedule.target)
                                      : std::vector<std::vector<int>>());
  }
}

void fold_epilogues(Schedule& schedule) {
  Pipeline& pipeline = schedule.pipeline;
  const std::vector<std::vector<int>> readers = pipeline.readers();
  const std::vector<int> positions = pipeline.positions();
  for (const int id : std::vector(pipeline.order())) {
    const int result = pipeline.stage(id).value;
    if (pipeline.stage(id).library_call() != nullptr && pipeline.is_temporary(result)) {
      fold_bias_and_rounding(pipeline, id, readers[result], positions);
      if (readers[result].size() == 1) {
        absorb(pipeline, id, readers[result][0]);
      }
    }
  }
}

}  // namespace frit::schedule::gpu
