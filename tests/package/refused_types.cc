// This file must not compile. refused_types.sh wants one error for each line that says "refused",
// although each result is used. A type is reported once, so each case has a type of its own.

#include <map>
#include <unordered_map>

#include <frit/grad.h>
#include <frit/optimizers.h>

using frit::Tensor;

template <int Case>
struct Unlisted {
  Tensor weight;
};

struct Holder {
  std::map<std::string, std::vector<Unlisted<0>>> layers;
};
FRIT_STRUCT(Holder, layers);

Tensor misuse(const Tensor& x) {
  const auto same = [](const auto& value) { return value; };
  const auto weight = [](const auto& layer) { return layer.weight; };
  const auto wrap = [](const Tensor& y) { return Unlisted<1>{y}; };
  const auto change = [](Tensor& y) { return y += 1; };
  const auto twice = [](const Tensor& y) { return std::vector{y, y}; };
  std::unordered_map<int, Tensor> unordered;
  Unlisted<2> parameters;

  Tensor total = frit::compile(same)(Holder()).layers["a"][0].weight;                 // refused
  total += frit::compile(wrap)(x).weight;                                             // refused
  total += frit::compile(same)(unordered).at(0);                                      // refused
  total += frit::compile(change)(x);                                                  // refused
  total += frit::grad(weight)(Unlisted<3>()).weight;                                  // refused
  total += frit::compile(frit::value_and_grad(weight))(Unlisted<4>()).second.weight;  // refused
  total += frit::grad(twice)(x);                                                      // refused
  total += std::get<0>(frit::vjp(weight, Unlisted<5>()).second(x)).weight;            // refused
  frit::AdamW(parameters, {}).step(parameters, parameters);                           // refused
  return total;
}
