/// Runs a program. All memory is allocated before the first kernel starts, so whatever throws here
/// has written nothing, unless there is a lender.
#pragma once

#include <exception>
#include <span>
#include <vector>

#include "frit/program.h"
#include "runtime/compile/program.h"

namespace frit::runtime {

struct BadIndex {
  /// An IndexError.
  std::exception_ptr error;
  /// The outputs whose values it spoils.
  std::vector<int> outputs;
};

/// Takes the address of the first element of each input and output. A `folding` stands in for the
/// program's own.
[[nodiscard]] std::vector<BadIndex> run(const Program& program, std::span<void* const> inputs,
                                        std::span<void* const> outputs,
                                        const RunOptions& options = {},
                                        const Folding* folding = nullptr);

/// Fills in `outputs` too, for a program whose outputs are row-major. `buffers` are those of the
/// first inputs, among which are all that the program was told are donated.
[[nodiscard]] std::vector<BadIndex> run_into_buffers(const Program& program,
                                                     std::span<void* const> inputs,
                                                     std::span<const graph::Buffer* const> buffers,
                                                     std::span<graph::Buffer> outputs,
                                                     const Folding* folding = nullptr);

inline void throw_first(const std::vector<BadIndex>& bad_indices) {
  if (!bad_indices.empty()) {
    std::rethrow_exception(bad_indices.front().error);
  }
}

/// Whether a result may overwrite the buffer, given that nothing else will read the node, nor that
/// many views of it.
bool can_donate(const graph::Node& node, int64_t views = 0);

}  // namespace frit::runtime
