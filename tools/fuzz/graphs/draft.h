/// A random graph as it grows. It knows each node's value, so that it can turn down a step whose
/// result is mostly NaN or left open by rounding, and would check nothing.
#pragma once

#include <map>
#include <vector>

#include "fuzz/graphs/case.h"
#include "support/dice.h"

namespace frit::test {

class Draft {
 public:
  explicit Draft(uint64_t seed);

  Dice dice;

  /// One of a few sizes that this graph favours, so that shapes often agree. It is at most `limit`,
  /// or 1.
  int64_t extent(int64_t limit);
  /// By what factor a shape may still grow.
  int64_t room(const Shape& shape) const;
  DType dtype();
  int axis_of(const graph::NodeRef& x) { return dice.below(x->shape.rank()); }

  graph::NodeRef input(const Shape& shape, DType dtype, InputOptions options = {});
  /// The same, but a few elements of a float input are far larger than the rest, or not finite.
  graph::NodeRef spiked_input(const Shape& shape, DType dtype, InputOptions options = {});
  graph::NodeRef any_input() { return dice.one_of(inputs_).placeholder; }
  /// A second input in the memory of an earlier one.
  graph::NodeRef overlapping_input();
  graph::NodeRef scalar(DType dtype);
  /// An earlier value, most often the latest.
  graph::NodeRef pick();
  /// An earlier value made to fit, or a new input.
  graph::NodeRef value_of(const Shape& shape, DType dtype);
  /// The same, with a shape that broadcasts to the given one.
  graph::NodeRef partner(const Shape& shape, DType dtype);
  /// Slices, pads and reshapes any value to a shape.
  graph::NodeRef conform(graph::NodeRef x, const Shape& shape);

  /// Offers a value to later steps, unless it is too large or says too little.
  bool keep(const graph::NodeRef& x);
  const std::vector<graph::NodeRef>& values() const { return kept_; }
  const std::vector<Case::Input>& inputs() const { return inputs_; }

 private:
  graph::NodeRef new_input(const Shape& shape, DType dtype, InputOptions options, bool has_spikes);
  graph::NodeRef add_input(const Case::Input& input);
  bool is_affordable(const graph::Node& node) const;

  int64_t most_elements_ = 0;
  std::vector<int64_t> extents_;
  DType main_dtype_ = DType::Float32;
  InputOptions input_options_;
  int spiked_percent_ = 0;
  std::vector<Case::Input> inputs_;
  std::vector<graph::NodeRef> kept_;
  /// Holding the node keeps its address from being used again.
  std::map<const graph::Node*, std::pair<graph::NodeRef, Estimates>> known_;
};

}  // namespace frit::test
