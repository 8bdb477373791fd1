#include "api/transforms/constant_arguments.h"

#include "api/tensor/handle.h"
#include "graph/ir/fail.h"

namespace frit::api {

ConstantArguments::ConstantArguments(std::vector<int> positions)
    : positions_(std::move(positions)) {}

void ConstantArguments::identify(std::span<const Tensor> tensors, std::span<const size_t> ends,
                                 std::pmr::vector<int64_t>& identities) const {
  identities.resize(positions_.empty() ? 0 : tensors.size());
  for (const int position : positions_) {
    if (position < 0 || position >= std::ssize(ends)) {
      fail("compile: argument {} is to be constant, but the call has {} arguments", position,
           ends.size());
    }
    for (size_t index = position == 0 ? 0 : ends[position - 1]; index < ends[position]; ++index) {
      const graph::Buffer& buffer = *peek(tensors[index]).buffer();
      identities[index] = buffer.is_borrowed ? 0 : reinterpret_cast<intptr_t>(buffer.data);
    }
  }
}

std::shared_ptr<const runtime::Folding> ConstantArguments::folding_for(
    const runtime::Program& program, std::shared_ptr<const void> captures,
    std::span<const Tensor> tensors, std::span<const int64_t> identities) {
  if (identities.empty()) {
    return nullptr;
  }
  return foldings_.find(program, identities, [&] {
    runtime::Foldings::Holdings held{std::move(captures)};
    for (size_t index = 0; index < identities.size(); ++index) {
      held.push_back(identities[index] == 0 ? nullptr : peek(tensors[index]).buffer()->storage);
    }
    return held;
  });
}

}  // namespace frit::api
