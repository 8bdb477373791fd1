#include "schedule/gpu/epilogue.h"

#include <algorithm>

#include "graph/symbolic/symbolic.h"

namespace frit::schedule::gpu {
namespace {

using graph::Op;

/// The one step that uses another, if it applies `op`, and otherwise kAbsent.
int sole_user(const Stage& stage, int step, Op op) {
  int user = kAbsent;
  int64_t uses = std::ranges::count(stage.results, step);
  for (int each = step + 1; each < stage.body.size(); ++each) {
    const int64_t count = std::ranges::count(stage.body[each].operands, step);
    uses += count;
    user = count != 0 ? each : user;
  }
  return uses == 1 && user != kAbsent && stage.body[user].applies(op) ? user : kAbsent;
}

/// How many columns of the product lie before the one at `coordinates`.
Index column_at(const Stage& call, std::span<const Index> coordinates) {
  Index column;
  for (int axis = 0; axis < std::ssize(coordinates); ++axis) {
    column = has(call.columns(), axis) ? column * call.extents[axis] + coordinates[axis] : column;
  }
  return column;
}

struct Bias {
  int value = kAbsent;
  Dim first = 0;
  friend bool operator==(const Bias&, const Bias&) = default;
};

/// A load of the product, and the last of the steps after it that the library would take over.
struct Prefix {
  int reader = kAbsent;
  int load = kAbsent;
  int end = kAbsent;
  Bias bias = {};
};

/// Returns whether the next step adds a bias.
bool extend_by_bias(const Stage& call, const Stage& reader, Prefix& prefix) {
  const int sum = sole_user(reader, prefix.load, Op::Add);
  if (sum == kAbsent) {
    return false;
  }
  const std::vector<int>& terms = reader.body[sum].operands;
  const Expr& product = reader.body[prefix.load];
  const Expr& bias = reader.body[before_widening(reader.body, terms[terms[0] == prefix.load])];
  if (bias.kind != Expr::Kind::Load || bias.index.size() != 1 || bias.guard != product.guard ||
      bias.dtype != call.library_call()->operand_dtype) {
    return false;
  }
  const Index first = bias.index[0] - column_at(call, product.index);
  prefix.end = sum;
  prefix.bias = {bias.value, first.constant()};
  return first.is_constant();
}

/// Empty unless all the loads have the prefix.
std::vector<Prefix> common_prefixes(const Pipeline& pipeline, const Stage& call,
                                    std::span<const int> readers, bool with_bias) {
  const DType dtype = call.library_call()->operand_dtype;
  std::vector<Prefix> prefixes;
  for (const int id : readers) {
    const Stage& reader = pipeline.stage(id);
    for (int step = 0; step < reader.body.size(); ++step) {
      if (reader.body[step].kind != Expr::Kind::Load || reader.body[step].value != call.value) {
        continue;
      }
      Prefix& prefix = prefixes.emplace_back(Prefix{id, step, step});
      if (with_bias && (!extend_by_bias(call, reader, prefix) || prefix.bias != prefixes[0].bias)) {
        return {};
      }
      prefix.end = graph::is_half(dtype) ? sole_user(reader, prefix.end, Op::Cast) : prefix.end;
      if (prefix.end == kAbsent || reader.body[prefix.end].dtype != dtype) {
        return {};
      }
    }
  }
  return prefixes;
}

/// It must be contiguous, have an element for every column, and exist when the call runs.
bool can_add(const Pipeline& pipeline, int call, const Bias& bias, std::span<const int> positions) {
  const ValueInfo& value = pipeline.value(bias.value);
  const MatrixProduct& product = *pipeline.stage(call).library_call();
  const int producer = pipeline.producer(bias.value);
  return product.operand_dtype != DType::Float64 && value.layout->axes[0].back().stride == 1 &&
         graph::provably_at_most(0, bias.first) &&
         graph::provably_at_most(bias.first + product.columns, value.shape[0]) &&
         (producer == kAbsent || positions[producer] < positions[call]);
}

}  // namespace

int before_widening(const Body& body, int step) {
  const Expr& expr = body[step];
  const bool widens = expr.applies(Op::Cast) && expr.dtype == DType::Float32 &&
                      graph::is_half(body[expr.operands[0]].dtype);
  return widens ? expr.operands[0] : step;
}

int narrowed(Body& body, int step, DType dtype) {
  const bool was_narrow =
      body[step].applies(Op::Cast) && body[body[step].operands[0]].dtype == dtype;
  return was_narrow ? body[step].operands[0] : body.cast(step, dtype);
}

void fold_bias_and_rounding(Pipeline& pipeline, int call, std::span<const int> readers,
                            std::span<const int> positions) {
  Stage& stage = pipeline.edit_stage(call);
  MatrixProduct& product = stage.as<Contract>().library_call.value();
  std::vector<Prefix> prefixes = common_prefixes(pipeline, stage, readers, true);
  product.has_bias = !prefixes.empty() && can_add(pipeline, call, prefixes[0].bias, positions);
  if (product.has_bias) {
    const auto& [value, first] = prefixes[0].bias;
    stage.results.push_back(
        stage.body.add({.kind = Expr::Kind::Load,
                        .dtype = product.operand_dtype,
                        .value = value,
                        .index = {column_at(stage, stage.destination()) + first}}));
  } else {
    prefixes = common_prefixes(pipeline, stage, readers, false);
  }
  if (prefixes.empty()) {
    return;
  }
  product.result_dtype = pipeline.edit_value(stage.value).dtype = product.operand_dtype;
  for (const Prefix& prefix : prefixes) {
    std::vector<Expr>& steps = pipeline.edit_stage(prefix.reader).body.exprs;
    steps[prefix.end] = steps[prefix.load];
    steps[prefix.end].dtype = product.operand_dtype;
  }
  for (const int reader : readers) {
    pipeline.edit_stage(reader).tidy_body();
  }
}

}  // namespace frit::schedule::gpu
