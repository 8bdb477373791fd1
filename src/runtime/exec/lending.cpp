#include "runtime/exec/lending.h"

#include <algorithm>
#include <vector>

namespace frit::runtime {
namespace {

using Space = codegen::Binding::Space;

/// Filling this much takes several times as long as starting the threads again.
constexpr int64_t kMostBytesInAPart = 1 << 20;

/// Of each launch: the outputs that it is the first to use, and the inputs that it is the last to.
struct Uses {
  std::vector<size_t> first_outputs;
  std::vector<size_t> last_inputs;
  int64_t new_bytes = 0;
};

/// What no launch uses counts as the first one's.
std::vector<Uses> uses_of(const Program& program, size_t inputs) {
  std::vector<size_t> last_use(inputs);
  std::vector<size_t> first_use(program.outputs.size(), SIZE_MAX);
  for (size_t place = 0; place < program.launches.size(); ++place) {
    const Launch& launch = program.launches[place];
    for (const codegen::Binding& binding :
         std::span(program.bindings).subspan(launch.first_binding, launch.binding_count)) {
      if (binding.space == Space::Output) {
        first_use[binding.index] = std::min(first_use[binding.index], place);
      } else if (binding.space == Space::Input && binding.index < std::ssize(last_use)) {
        last_use[binding.index] = place;
      }
    }
  }
  std::vector<Uses> uses(std::max<size_t>(program.launches.size(), 1));
  for (size_t input = 0; input < inputs; ++input) {
    uses[last_use[input]].last_inputs.push_back(input);
  }
  for (size_t output = 0; output < first_use.size(); ++output) {
    const ProgramOutput& described = program.outputs[output];
    Uses& first = uses[first_use[output] == SIZE_MAX ? 0 : first_use[output]];
    first.first_outputs.push_back(output);
    first.new_bytes += described.shape.numel().value() * size_of(described.dtype);
  }
  return uses;
}

}  // namespace

void run_in_parts(const Program& program, size_t inputs, Lender& lender, bool is_one_part,
                  const RunPart& run_part) {
  const std::vector<Uses> uses = uses_of(program, inputs);
  std::vector<void*> outputs(program.outputs.size());
  for (size_t first = 0, end = 0; first < uses.size(); first = end) {
    int64_t bytes = 0;
    do {
      for (const size_t output : uses[end].first_outputs) {
        outputs[output] = lender.lend_output(output);
      }
      bytes += uses[end++].new_bytes;
    } while (end < uses.size() && (is_one_part || uses[end].new_bytes == 0 ||
                                   bytes + uses[end].new_bytes <= kMostBytesInAPart));
    if (!program.launches.empty()) {
      run_part(std::span(program.launches).subspan(first, end - first), outputs);
    }
    for (const Uses& done : std::span(uses).subspan(first, end - first)) {
      for (const size_t input : done.last_inputs) {
        lender.take_back_input(input);
      }
    }
  }
}

}  // namespace frit::runtime
