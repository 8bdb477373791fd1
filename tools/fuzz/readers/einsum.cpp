// An input is an equation. Its operands are made to suit it, unless digits follow a semicolon:
// those replace the sizes of the first axes. Nothing is evaluated.

#include "frit/frit.h"
#include "fuzzer.h"

namespace frit::fuzz {
namespace {

constexpr std::string_view kRankLimit = "at most 24 axes";

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

/// A letter always has the same size, and an ellipsis stands for one axis.
Shape shape_of(std::string_view term) {
  Shape shape;
  for (size_t at = 0; at < term.size(); ++at) {
    if (is_letter(term[at])) {
      shape.emplace_back(1 + term[at] % 3);
    } else if (term.substr(at).starts_with("...")) {
      shape.emplace_back(2);
    }
  }
  return shape;
}

std::vector<Tensor> operands_for(std::string_view terms, std::string_view sizes) {
  std::vector<Tensor> operands;
  for (size_t start = 0; start <= terms.size();) {
    const size_t end = std::min(terms.find(',', start), terms.size());
    Shape shape = shape_of(terms.substr(start, end - start));
    for (size_t axis = 0; axis < shape.size() && !sizes.empty(); ++axis) {
      shape[axis] = sizes.front() & 3;
      sizes.remove_prefix(1);
    }
    operands.push_back(placeholder(shape));
    start = end + 1;
  }
  return operands;
}

}  // namespace

void try_input(std::string_view input) {
  const std::string_view equation = input.substr(0, input.find(';'));
  const std::string_view sizes = input.substr(std::min(equation.size() + 1, input.size()));
  const std::string_view terms = equation.substr(0, equation.find("->"));
  try {
    const Tensor result = einsum(equation, operands_for(terms, sizes));
    const std::string_view output = equation.substr(terms.size());
    if (sizes.empty() && !output.empty() && output.find('.') == std::string_view::npos) {
      require(result.shape() == shape_of(output), "the result has the wrong shape");
    }
  } catch (const Error& error) {
    const std::string_view message = error.what();
    require(
        message.starts_with("frit: einsum: ") || message.find(kRankLimit) != std::string_view::npos,
        message);
  }
}

}  // namespace frit::fuzz
