#include "schedule/gpu/epilogue.h"

#include <algorithm>
#include <numbers>
#include <string>
#include <utility>

#include "graph/ir/fail.h"
#include "graph/symbolic/symbolic.h"

namespace frit::schedule::gpu {
namespace {

using graph::Op;

bool applies(const Expr& expr, Op op) { return expr.kind == Expr::Kind::Apply && expr.op == op; }

/// A step as a formula in the step `x`, such as "add(1,x)". Operands that commute are sorted.
std::string formula(const Body& body, int step, int x) {
  const Expr& expr = body[step];
  if (step == x || expr.kind == Expr::Kind::Constant) {
    return step == x ? "x" : fmt::format("{}", graph::from_bits(expr.bits, expr.dtype).to<float>());
  }
  if (expr.kind != Expr::Kind::Apply) {
    return "?";
  }
  std::vector<std::string> operands;
  operands.reserve(expr.operands.size());
  for (const int operand : expr.operands) {
    operands.push_back(formula(body, operand, x));
  }
  if (graph::info(expr.op).commutes) {
    std::ranges::sort(operands);
  }
  return fmt::format("{}({})", graph::info(expr.op).name, fmt::join(operands, ","));
}

/// The one step that uses another, if it applies `op`, and otherwise kAbsent.
int sole_user(const Stage& stage, int step, Op op) {
  int user = kAbsent;
  int64_t uses = std::ranges::count(stage.results, step);
  for (int each = step + 1; each < stage.body.size(); ++each) {
    const int64_t count = std::ranges::count(stage.body[each].operands, step);
    uses += count;
    user = count != 0 ? each : user;
  }
  return uses == 1 && user != kAbsent && applies(stage.body[user], op) ? user : kAbsent;
}

/// How many columns of the product lie before the one at `coordinates`.
Index column_at(const Stage& call, std::span<const Index> coordinates) {
  Index column;
  for (int axis = 0; axis < std::ssize(coordinates); ++axis) {
    column = has(call.columns, axis) ? column * call.extents[axis] + coordinates[axis] : column;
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
      bias.dtype != call.product->operand_dtype) {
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
  const DType dtype = call.product->operand_dtype;
  std::vector<Prefix> prefixes;
  for (const int id : readers) {
    const Stage& reader = pipeline.stages[id];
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
  const ValueInfo& value = pipeline.values[bias.value];
  const MatrixProduct& product = pipeline.stages[call].product.value();
  return product.operand_dtype != DType::Float64 && value.layout->axes[0].back().stride == 1 &&
         graph::provably_at_most(0, bias.first) &&
         graph::provably_at_most(bias.first + product.columns, value.shape[0]) &&
         (value.producer == kAbsent || positions[value.producer] < positions[call]);
}

}  // namespace

int before_widening(const Body& body, int step) {
  const Expr& expr = body[step];
  const bool widens = applies(expr, Op::Cast) && expr.dtype == DType::Float32 &&
                      graph::is_half(body[expr.operands[0]].dtype);
  return widens ? expr.operands[0] : step;
}

void fold_bias_and_rounding(Pipeline& pipeline, int call, std::span<const int> readers,
                            std::span<const int> positions) {
  Stage& stage = pipeline.stages[call];
  MatrixProduct& product = stage.product.value();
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
  product.result_dtype = pipeline.values[stage.value].dtype = product.operand_dtype;
  for (const Prefix& prefix : prefixes) {
    std::vector<Expr>& steps = pipeline.stages[prefix.reader].body.exprs;
    steps[prefix.end] = steps[prefix.load];
    steps[prefix.end].dtype = product.operand_dtype;
  }
  for (const int reader : readers) {
    pipeline.stages[reader].gather_body(std::exchange(pipeline.stages[reader].body.exprs, {}));
  }
}

std::optional<Activation> as_activation(const Stage& map, int product) {
  constexpr int kMostSteps = 16;
  const auto load = std::ranges::find_if(map.body.exprs, [&](const Expr& expr) {
    return expr.kind == Expr::Kind::Load && expr.value == product;
  });
  if (map.kind != Stage::Kind::Map || map.body.size() > kMostSteps || !map.checks.empty() ||
      load->index != map.destination() || !load->guard.empty()) {
    return std::nullopt;
  }
  const std::string text =
      formula(map.body, map.results[0], static_cast<int>(load - map.body.exprs.begin()));
  // As src/api composes it.
  constexpr double kLinear = -2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const std::string gelu =
      fmt::format("div(x,add(1,exp(mul(add({},mul({},mul(x,x))),x))))", static_cast<float>(kLinear),
                  static_cast<float>(kLinear * 0.044715));
  if (load->dtype == DType::Float32 && text == gelu) {
    return Activation::TanhGelu;
  }
  return text == "x" ? std::optional(Activation::None) : std::nullopt;
}

}  // namespace frit::schedule::gpu
