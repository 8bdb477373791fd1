#include "ranks.h"

#include <numeric>

namespace chat {

Checkpoint split_over(const frit::Mesh& mesh, Checkpoint model) {
  const auto whole = [&](const frit::Quantized& weight) {
    return frit::Quantized(replicate(weight.stored(), mesh), weight.format());
  };
  constexpr int64_t kLargestBlock = 256;
  const int64_t group = model.head_width() * model.heads / model.cached_heads;
  for (Weights& layer : model.layers) {
    const int64_t hidden =
        std::gcd(find(layer, "ffn_up.weight").stored().size(0).value(), kLargestBlock);
    for (auto& [name, weight] : layer) {
      const std::string part = name.substr(0, name.find('.'));
      weight = part == "attn_q"                         ? shard(weight, mesh, 0, group)
               : part == "attn_k" || part == "attn_v"   ? shard(weight, mesh, 0, model.head_width())
               : name == "attn_output.weight"           ? shard(weight, mesh, 1, group)
               : part == "ffn_gate" || part == "ffn_up" ? shard(weight, mesh, 0, hidden)
               : name == "ffn_down.weight"              ? shard(weight, mesh, 1, hidden)
                                                        : whole(weight);
    }
  }
  Weights& others = model.weights;
  others.insert({"output.weight", find(others, "token_embd.weight")});
  for (auto& [name, weight] : others) {
    weight = name.starts_with("output.")        ? shard(weight, mesh, 0)
             : name.starts_with("output_norm.") ? whole(weight)
                                                : weight;
  }
  return model;
}

}  // namespace chat
