/// Plain loops over doubles. They check what a composite means, which the reference evaluator
/// cannot: it takes the composite's graph on trust.
#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "frit/frit.h"
#include "support/support.h"

namespace frit::test::loops {

using Index = std::vector<int64_t>;

/// What float32 may lose in a formula of a few dozen steps.
inline constexpr double kTolerance = 1e-5;

/// Every index of the shape, in row-major order.
inline std::vector<Index> indices_of(const Shape& shape) {
  std::vector<Index> indices{{}};
  for (const int64_t extent : shape) {
    for (const Index& outer : std::exchange(indices, {})) {
      for (int64_t position = 0; position < extent; ++position) {
        indices.emplace_back(outer).push_back(position);
      }
    }
  }
  return indices;
}

/// A tensor's elements. Indexing broadcasts: axes align at the end, and a single element stretches.
class Array {
 public:
  Array(const Tensor& tensor) : shape_(tensor.shape()), values_(values_of(tensor)) {}

  double operator[](const Index& index) const {
    int64_t offset = 0;
    auto position = index.end() - shape_.rank();
    for (const int64_t extent : shape_) {
      offset = offset * extent + (extent == 1 ? 0 : *position);
      ++position;
    }
    return values_.at(offset);
  }

 private:
  Shape shape_;
  std::vector<double> values_;
};

/// Matches a tensor of this shape with `element(index)` at each index.
inline TensorMatcher follows(const Shape& shape, const std::function<double(Index)>& element,
                             double tolerance = kTolerance) {
  std::vector<double> values;
  for (const Index& index : indices_of(shape)) {
    values.push_back(element(index));
  }
  return testing::AllOf(HasShape(shape), HasValues(std::move(values), tolerance));
}

/// A misuse, and words that its error must hold.
struct Refusal {
  std::function<void()> call;
  std::string words;
};

inline void expect_refusals(const std::vector<Refusal>& refusals) {
  for (const auto& [call, words] : refusals) {
    EXPECT_THAT(call, ThrowsError(words));
  }
}

}  // namespace frit::test::loops
