/// The arguments of a compiled function that it treats as it does captured weights.
#pragma once

#include <memory>
#include <memory_resource>
#include <span>
#include <vector>

#include "frit/tensor.h"
#include "runtime/compile/folding.h"

namespace frit::api {

class ConstantArguments {
 public:
  explicit ConstantArguments(std::vector<int> positions);

  /// Appends each tensor's `graph::Input::identity`, or nothing if no argument is constant. For
  /// each argument, `ends` counts the tensors up to its last.
  void identify(std::span<const Tensor> tensors, std::span<const size_t> ends,
                std::pmr::vector<int64_t>& identities) const;

  /// What the program folds from these tensors and its `captures`, which are then kept. Null if
  /// there is nothing.
  std::shared_ptr<const runtime::Folding> folding_for(const runtime::Program& program,
                                                      std::shared_ptr<const void> captures,
                                                      std::span<const Tensor> tensors,
                                                      std::span<const int64_t> identities);

 private:
  std::vector<int> positions_;
  runtime::Foldings foldings_;
};

}  // namespace frit::api
