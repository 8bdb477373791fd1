#include "model.h"
#include "ranks.h"

#include <algorithm>
#include <stdexcept>
#include <string>
#include <tuple>
#include <utility>

#include <frit/frit.h>
#include <array>
#include <functional>

namespace chat {
namespace {

using frit::Dim;
using frit::Quantized;
using frit::Tensor;
/// One layer's keys and values, both [cached heads, capacity, width of a head].
using Cache = std::pair<Tensor, Tensor>;

Tensor project(const Weights& weights, const std::string& name, const Tensor& x) {
  const Tensor y = linear_int8(x, find(weights, name + ".weight"));
  return weights.contains(name + ".bias") ? y + find(weights, name + ".bias").decode() : y;
}

Tensor normalize(const Checkpoint& model, const Weights& weights, const std::string& name,
                 const Tensor& x) {
  return rms_norm(x, find(weights, name + ".weight").decode().to(x.dtype()), model.epsilon);
}

/// Queries or keys, as [heads, tokens, width of a head].
Tensor rotated(const Checkpoint& model, Weights layer, const std::string& name, const Tensor& x,
               const Tensor& turns) {
  // The channels that turn together are to lie half a head apart.
  for (const std::string& part : {name + ".weight", name + ".bias"}) {
    if (model.pairs_neighbours && layer.contains(part)) {
      const Tensor pairs = unflatten(layer[part].stored(), 0, {-1, model.head_width() / 2, 2});
      layer[part] = Quantized(flatten(transpose(pairs, 1, 2), 0, 2), layer[part].format());
    }
  }
  Tensor heads = unflatten(project(layer, name, x), 1, {-1, model.head_width()});
  heads = layer.contains(name + "_norm.weight") ? normalize(model, layer, name + "_norm", heads)
                                                : heads;
  const Tensor halves = unflatten(transpose(heads, 0, 1), 2, {2, -1});
  return flatten(halves * select(turns, 1, 0) + flip(halves, 2) * select(turns, 1, 1), 2);
}

/// x holds the last of `length` tokens.
std::pair<Tensor, Cache> attend(const Checkpoint& model, const Weights& layer, const Tensor& x,
                                const Tensor& turns, Cache cache, const Dim& length) {
  const Tensor normal = normalize(model, layer, "attn_norm", x);
  const Tensor key = rotated(model, layer, "attn_k", normal, turns);
  const Tensor value =
      transpose(unflatten(project(layer, "attn_v", normal), 1, {model.cached_heads, -1}), 0, 1);
  auto& [keys, values] = cache;
  keys = slice_update(keys, key.to(keys.dtype()), 1, length - x.size(0));
  values = slice_update(values, value.to(keys.dtype()), 1, length - x.size(0));
  const Tensor heads =
      cached_attention(rotated(model, layer, "attn_q", normal, turns), keys, values, length);
  return {x + project(layer, "attn_output", flatten(transpose(heads, 0, 1), 1)), cache};
}

Tensor feed_forward(const Checkpoint& model, const Weights& layer, const Tensor& x) {
  const Tensor normal = normalize(model, layer, "ffn_norm", x);
  return x + project(layer, "ffn_down",
                     silu(project(layer, "ffn_gate", normal)) * project(layer, "ffn_up", normal));
}

/// The embeddings of the last of `length` tokens, and the cosines and signed sines of their turns.
std::pair<Tensor, Tensor> embed(const Checkpoint& model, const Tensor& tokens, const Dim& length) {
  const Tensor positions = frit::arange(tokens.size(0)) + (length - tokens.size(0));
  const Tensor angles = reshape(positions, {-1, 1, 1}) * frit::tensor(model.frequencies);
  const Tensor sines = sin(angles) * unsqueeze(frit::arange(2) * 2 - 1, 1);
  return {embedding(tokens, find(model.weights, "token_embd.weight")).to(frit::DType::Float32),
          frit::stack({expand(cos(angles), sines.shape()), sines}, 1)};
}

Tensor logits(const Checkpoint& model, const Tensor& x) {
  return project(model.weights, "output", normalize(model, model.weights, "output_norm", x));
}

/// One of the functions above, compiled for any number of tokens, and apart for a single one, which
/// only streams the weights. `rows` are the arguments that have a row for each token.
template <typename Result, typename... Arguments>
auto compiled(Result (*function)(const Checkpoint&, Arguments...), const Checkpoint& model,
              const std::vector<int>& rows, const std::vector<int>& constants = {}) {
  const std::function<Result(Arguments...)> bound = std::bind_front(function, std::cref(model));
  std::vector<frit::DynamicAxis> axes;
  std::ranges::transform(rows, std::back_inserter(axes),
                         [](int each) { return frit::DynamicAxis{each, 0, "tokens"}; });
  return std::array{frit::compile(bound, axes, constants), frit::compile(bound, {}, constants)};
}
template <auto function>
using Compiled = decltype(compiled(function, {}, {}));

}  // namespace

/// A layer's weights are constant arguments, so all layers of one format share their programs.
struct Model::State {
  Checkpoint model;
  frit::Mesh mesh = frit::Mesh::world();
  std::vector<Cache> caches = {};
  int64_t length = 0;
  Compiled<embed> embedder = compiled(embed, model, {0});
  Compiled<attend> attender = compiled(attend, model, {1, 2}, {0});
  Compiled<feed_forward> feeder = compiled(feed_forward, model, {1}, {0});
  Compiled<logits> scorer = compiled(logits, model, {0});
};

Model::Model(Checkpoint checkpoint, int64_t capacity)
    : state_(new State{split_over(frit::Mesh::world(), std::move(checkpoint))}) {
  const frit::Mesh& mesh = state_->mesh;
  const Checkpoint& model = state_->model;
  // The largest matrix is packed first, while no other is in memory beside it.
  state_->scorer[1](
      replicate(frit::zeros({1, find(model.weights, "token_embd.weight").shape()[1]}), mesh));
  const auto empty = [&] {
    Tensor zeros = contiguous(
        shard(frit::zeros({model.cached_heads, capacity, model.head_width()}, model.cache_dtype),
              mesh, 0));
    eval(zeros);
    return zeros;
  };
  std::ranges::generate_n(std::back_inserter(state_->caches), std::ssize(model.layers),
                          [&] { return Cache(empty(), empty()); });
}

Model::~Model() = default;

int64_t Model::vocabulary_size() const {
  return find(state_->model.weights, "token_embd.weight").shape()[0];
}
int64_t Model::capacity() const { return state_->caches[0].first.size(1); }
int64_t Model::length() const { return state_->length; }
void Model::rewind(int64_t length) { state_->length = std::min(state_->length, length); }

std::vector<float> Model::read(std::span<const int64_t> tokens, int64_t scored) {
  State& state = *state_;
  const int64_t count = std::ssize(tokens);
  if (count == 0 || count > capacity() - length() || scored > count) {
    throw std::runtime_error("cannot read " + std::to_string(count) +
                             " tokens into a context with room for " +
                             std::to_string(capacity() - length()));
  }
  const Dim end = state.length += count;
  auto [x, turns] = state.embedder[0](frit::tensor(tokens), end);
  x = replicate(x, state.mesh);
  turns = replicate(turns, state.mesh);
  for (size_t number = 0; number < state.caches.size(); ++number) {
    const Weights& layer = state.model.layers[number];
    Cache& cache = state.caches[number];
    std::tie(x, cache) = state.attender[count == 1](layer, x, turns, std::move(cache), end);
    if (number + 1 == state.caches.size()) {  // From here on, only the scored tokens matter.
      if (scored == 0) {
        return {};
      }
      x = narrow(x, 0, count - scored, scored);
    }
    x = state.feeder[count == 1](layer, x);
  }
  return state.scorer[scored == 1](x).to_vector<float>();
}

}  // namespace chat
