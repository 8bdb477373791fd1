/// Attention and rotary embeddings.

#include <array>
#include <cmath>
#include "api/onnx/call.h"
#include "api/ops/primitive.h"
#include "frit/ops/activation.h"
#include "frit/ops/creation.h"
#include "frit/ops/elementwise.h"
#include "frit/ops/indexing.h"
#include "frit/ops/linalg.h"
#include "frit/ops/shape.h"

namespace frit::api::onnx {
namespace {

/// As [batch, heads, length, width of a head].
Tensor with_heads(const Call& c, const Tensor& x, const char* count) {
  if (x.ndim() != 3 && x.ndim() != 4) {
    fail("an input of shape {} must have three or four axes", x.shape());
  }
  return x.ndim() == 4 ? x : transpose(unflatten(x, 2, {c.integer(count), -1}), 1, 2);
}

Tensor shaped_like(const Tensor& input, const Tensor& heads) {
  return input.ndim() == 4 ? heads : flatten(transpose(heads, 1, 2), 2);
}

/// Where positions allow a query to see a key. It is undefined if they always do.
Tensor visible_positions(const Call& c, const Dim& queries, const Dim& keys) {
  const Tensor filled = c.has(6) ? reshape(c[6], {-1, 1, 1, 1}) : Tensor();
  const Tensor offset = c.has(4)           ? tensor(c[4].size(2))
                        : filled.defined() ? filled - queries
                                           : tensor(Dim(0));
  const Tensor behind = positions(queries, 1) + offset - positions(keys);
  Tensor visible = filled.defined() ? positions(keys) < filled : Tensor();
  const auto require = [&](bool applies, const Tensor& condition) {
    visible = !applies ? visible : visible.defined() ? visible && condition : condition;
  };
  require(c.flag("is_causal"), behind >= 0);
  require(c.integer("left_window_size", -1) >= 0, behind <= c.integer("left_window_size", -1));
  require(c.integer("right_window_size", -1) >= 0, -behind <= c.integer("right_window_size", -1));
  return visible;
}

Results attention(Call& c) {
  const Tensor query = with_heads(c, c[0], "q_num_heads");
  const auto with_past = [&](size_t n) {
    const Tensor now = with_heads(c, c[n], "kv_num_heads");
    return c.has(n + 3) ? concat({c[n + 3], now}, 2) : now;
  };
  const Tensor key = with_past(1);
  const Tensor value = with_past(2);
  const auto grouped = [&](const Tensor& x) {
    return repeat_interleave(x, query.size(1) / x.size(1), 1);
  };
  const DType wide = graph::compute_type(query.dtype());
  const double scale = c.number("scale", 1 / std::sqrt(c.guards.pin(query.size(3))));
  const Tensor product = matmul(query.to(wide), transpose(grouped(key), 2, 3).to(wide)) * scale;
  const double cap = c.number("softcap", 0);
  const Tensor capped = cap > 0 ? tanh(product / cap) * cap : product;
  Tensor masked = capped;
  if (c.has(3)) {
    const bool is_bool = c[3].dtype() == DType::Bool;
    const Dim missing = c.guards.if_positive(key.size(2) - c[3].size(-1));
    const Tensor mask =
        c.guards.aligned({pad(c[3], {0, missing}, is_bool ? 0 : -INFINITY), capped})[0];
    masked = is_bool ? where(mask, capped, -INFINITY) : capped + mask;
  }
  if (const Tensor visible = visible_positions(c, query.size(2), key.size(2)); visible.defined()) {
    masked = where(visible, masked, -INFINITY);
  }
  const Tensor weights = safe_softmax(masked);
  const Tensor shown = std::array{product, capped, masked,
                                  weights}[axis_among(c.integer("qk_matmul_output_mode", 0), 4)];
  return {shaped_like(c[0], matmul(weights, grouped(value).to(wide)).to(value.dtype())), key, value,
          shown.to(query.dtype())};
}

Results rotary_embedding(Call& c) {
  const Tensor x = with_heads(c, c[0], "num_heads");
  const Dim width = c.integer("rotary_embedding_dim", 0) == 0
                        ? x.size(3)
                        : Dim(c.integer("rotary_embedding_dim"));
  const int pair_axis = c.flag("interleaved") ? -1 : -2;
  const auto table = [&](size_t n) {
    return unsqueeze(unsqueeze(c.has(3) ? c[n][c[3]] : c[n], 1), pair_axis);
  };
  const Tensor pairs =
      unflatten(narrow(x, 3, 0, width), 3, pair_axis == -1 ? Shape{-1, 2} : Shape{2, -1});
  const Tensor signs = (positions(2, -1 - pair_axis) * 2 - 1).to(x.dtype());
  const std::vector<Tensor> y = c.guards.aligned({pairs, table(1), table(2)});
  const Tensor turned = flatten(y[0] * y[1] + flip(y[0], pair_axis) * (y[2] * signs), 3);
  return shaped_like(c[0], concat({turned, narrow(x, 3, width, x.size(3) - width)}, 3));
}

constexpr auto kOps = std::to_array<Op>({
    {"Attention", attention,
     "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size "
     "scale softcap softmax_precision"},
    {"RotaryEmbedding", rotary_embedding, "interleaved num_heads rotary_embedding_dim"},
});

}  // namespace

std::span<const Op> attention_ops() { return kOps; }

}  // namespace frit::api::onnx
