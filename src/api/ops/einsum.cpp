// A letter's label is its character code. The axes under an ellipsis count back from -1, so that
// they align at the end, as broadcasting wants, and sort before the letters.
#include <algorithm>
#include <map>
#include <string>

#include "api/ops/labelled.h"
#include "api/tensor/promotion.h"
#include "frit/ops/linalg.h"
#include "frit/ops/shape.h"
#include "graph/ir/fail.h"
#include "graph/symbolic/symbolic.h"

namespace frit {
namespace {

using api::Labelled;
using api::Labels;
using Extents = std::map<int, Dim>;

constexpr std::string_view kEllipsis = "...";
/// For a symbolic size, in choosing the order of products. Batches and sequences tend to be long.
constexpr double kAssumedExtent = 256;
/// As in NumPy. Choosing the order of products takes time in the cube of their number.
constexpr size_t kMostOperands = 64;

/// The subscripts of one operand, or of the result.
struct Term {
  std::string letters;
  /// How many letters come before the ellipsis.
  std::optional<int> ellipsis;
};

struct Equation {
  std::vector<Term> inputs;
  std::optional<Term> output;
};

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

std::string describe(int label) {
  return label < 0 ? "an axis under the ellipsis" : fmt::format("'{}'", static_cast<char>(label));
}

Equation parse(std::string_view text) {
  Equation equation{.inputs = {Term{}}};
  for (size_t position = 0; position < text.size(); ++position) {
    const std::string_view rest = text.substr(position);
    Term& term = equation.output ? *equation.output : equation.inputs.back();
    if (is_letter(rest[0])) {
      term.letters.push_back(rest[0]);
    } else if (rest.starts_with(kEllipsis) && !term.ellipsis) {
      term.ellipsis = static_cast<int>(term.letters.size());
      position += kEllipsis.size() - 1;
    } else if (rest[0] == ',' && !equation.output) {
      equation.inputs.emplace_back();
    } else if (rest.starts_with("->") && !equation.output) {
      equation.output.emplace();
      ++position;
    } else if (rest[0] != ' ') {
      fail(
          "einsum: cannot read \"{}\" from \"{}\" on: each term is letters and at most one "
          "\"...\", as in \"...ij,jk->...ik\"",
          text, rest);
    }
  }
  return equation;
}

Labels labels_of(const Term& term, int ellipsis_rank) {
  Labels labels(term.letters.begin(), term.letters.end());
  if (term.ellipsis) {
    Labels under;
    api::append_labels(under, -ellipsis_rank, ellipsis_rank);
    labels.insert(labels.begin() + *term.ellipsis, under.begin(), under.end());
  }
  return labels;
}

/// Labels an operand's axes, taking the diagonal of those that share a letter.
Labelled label_operand(Tensor x, const Term& term) {
  const int spare = x.ndim() - static_cast<int>(term.letters.size());
  if (spare < 0 || (spare > 0 && !term.ellipsis)) {
    fail("einsum: the subscripts \"{}\" name {} axes, but their operand has shape {}", term.letters,
         term.letters.size(), x.shape());
  }
  Labelled operand{std::move(x), labels_of(term, spare)};
  // Each diagonal becomes a last axis, where a third use of its letter is still to be met.
  for (int axis = 0; axis < operand.tensor.ndim(); ++axis) {
    const int label = operand.labels[axis];
    const int first = operand.axis_of(label);
    if (first == axis) {
      continue;
    }
    if (operand.tensor.size(first) != operand.tensor.size(axis)) {
      fail("einsum: {} is repeated in \"{}\" for axes of sizes {} and {}, which must be equal",
           describe(label), term.letters, operand.tensor.size(first), operand.tensor.size(axis));
    }
    operand.tensor = diagonal(operand.tensor, 0, first, axis);
    operand.labels.erase(operand.labels.begin() + axis);
    operand.labels.erase(operand.labels.begin() + first);
    operand.labels.push_back(label);
    axis -= 2;  // the axes that followed have moved up by two
  }
  return operand;
}

Extents extents_of(const std::vector<Labelled>& operands) {
  Extents extents;
  for (const Labelled& operand : operands) {
    for (const int label : operand.labels) {
      const Dim& extent = operand.extent_of(label);
      Dim& known = extents.try_emplace(label, 1).first->second;
      if (known == 1) {
        known = extent;
      } else if (extent != 1 && !graph::may_equal(extent, known)) {
        fail("einsum: {} has size {} in the operand of shape {}, but size {} in an earlier one",
             describe(label), extent, operand.tensor.shape(), known);
      }
    }
  }
  return extents;
}

/// With no "->": the ellipsis, and then the letters that appear once.
Term implicit_output(const std::vector<Term>& inputs) {
  std::map<char, int> uses;
  for (const Term& term : inputs) {
    for (const char letter : term.letters) {
      ++uses[letter];
    }
  }
  Term output{.ellipsis = 0};
  for (const auto& [letter, count] : uses) {
    if (count == 1) {
      output.letters.push_back(letter);
    }
  }
  return output;
}

Labels output_labels(const Equation& equation, const Extents& extents) {
  const int ellipsis_rank = extents.empty() ? 0 : std::max(-extents.begin()->first, 0);
  Labels labels = labels_of(equation.output ? *equation.output : implicit_output(equation.inputs),
                            ellipsis_rank);
  for (const int label : labels) {
    if (!extents.contains(label)) {
      fail("einsum: the result's {} is in none of the operands", describe(label));
    }
    if (std::ranges::count(labels, label) > 1) {
      fail("einsum: {} appears more than once in the result", describe(label));
    }
  }
  return labels;
}

/// Two operands to multiply, and those of their labels that are needed afterwards.
struct Pairing {
  size_t left = 0;
  size_t right = 0;
  Labels kept = {};
  double elements = 1;
};

/// The pair whose product is smallest, and the leftmost of equals.
Pairing next_pairing(const std::vector<Labelled>& operands, const Labels& output,
                     const Extents& extents) {
  std::map<int, int64_t> uses;
  for (const auto& [label, extent] : extents) {
    const auto has_label = [label = label](const Labelled& x) { return x.has(label); };
    uses[label] = std::ranges::count(output, label) + std::ranges::count_if(operands, has_label);
  }
  Pairing best;
  for (size_t right = 1; right < operands.size(); ++right) {
    for (size_t left = 0; left < right; ++left) {
      Pairing pairing{.left = left, .right = right};
      for (const auto& [label, extent] : extents) {
        const int here = int{operands[left].has(label)} + int{operands[right].has(label)};
        if (here > 0 && uses[label] > here) {
          pairing.kept.push_back(label);
          pairing.elements *=
              extent.is_constant() ? static_cast<double>(extent.value()) : kAssumedExtent;
        }
      }
      if (right == 1 || pairing.elements < best.elements) {
        best = std::move(pairing);
      }
    }
  }
  return best;
}

}  // namespace

Tensor einsum(std::string_view equation, std::span<const Tensor> operands) {
  const Equation parsed = parse(equation);
  if (parsed.inputs.size() != operands.size()) {
    fail("einsum: \"{}\" takes {} operands, not {}", equation, parsed.inputs.size(),
         operands.size());
  }
  if (operands.size() > kMostOperands) {
    fail("einsum: takes at most {} operands, not {}: multiply them in groups", kMostOperands,
         operands.size());
  }
  const DType dtype = api::product_type("einsum", operands);
  std::vector<Labelled> factors;
  for (const Tensor& operand : operands) {
    factors.push_back(label_operand(api::widen(operand, dtype), parsed.inputs[factors.size()]));
  }
  const Extents extents = extents_of(factors);
  const Labels output = output_labels(parsed, extents);
  while (factors.size() > 1) {
    const Pairing pairing = next_pairing(factors, output, extents);
    factors[pairing.left] =
        api::multiply(factors[pairing.left], factors[pairing.right], pairing.kept);
    factors.erase(factors.begin() + static_cast<ptrdiff_t>(pairing.right));
  }
  return api::arrange(api::sum_to(factors[0], output), output).to(dtype);
}

}  // namespace frit
