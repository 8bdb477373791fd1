#include "runtime/compile/sizes.h"

#include <algorithm>

#include "graph/symbolic/evaluator.h"
#include "graph/symbolic/shape_guards.h"
#include "runtime/cache/lru_cache.h"
#include "runtime/compile/tighten.h"
#include "runtime/debug/attribution.h"
#include "runtime/support/locks.h"

namespace frit::runtime {
namespace {

using Bound = std::shared_ptr<const Program>;

/// Giving values takes microseconds, so it is worth remembering only for a loop over a few sizes.
constexpr size_t kMostBindings = 8;
/// One that is forgotten is only scheduled again, as long as its kernels are still cached.
constexpr size_t kMostSpecializations = 16;

void for_each_symbolic_dim(Parts& parts, const std::function<void(Dim&)>& visit) {
  const std::function<void(Dim&)> if_symbolic = [&](Dim& dim) {
    if (!dim.is_constant()) {
      visit(dim);
    }
  };
  codegen::for_each_dim(parts.executable, if_symbolic);
  for (ProgramOutput& output : parts.outputs) {
    std::ranges::for_each(output.shape, std::cref(if_symbolic));
  }
}

}  // namespace

class SymbolicProgram {
 public:
  SymbolicProgram(const graph::Graph& graph, const Options& options, std::string* explanation,
                  const Interrupt& interrupt)
      : graph_(graph), options_(options) {
    const graph::Assumed assumed = graph::assume_usual_sizes(graph);
    if (!assumed.graph) {
      if (explanation != nullptr) {
        *explanation = "no kernels: it is compiled for each set of sizes\n";
      }
      return;
    }
    parts_ = compile_parts(*assumed.graph, options, explanation, interrupt);
    std::vector<Dim> dims;
    for_each_symbolic_dim(*parts_, [&](const Dim& dim) { dims.push_back(dim); });
    conditions_ = graph::SizeEvaluator(graph.symbols, assumed.conditions);
    dims_ = graph::SizeEvaluator(graph.symbols, dims);
  }

  Bound bind(std::span<const int64_t> values) const {
    graph::check_values(graph_.symbols, values);
    const std::string_view key(reinterpret_cast<const char*>(values.data()), values.size_bytes());
    {
      const auto lock = acquire(Lock::Programs);
      for (LruCache<Bound>* cache : {&bindings_, &specializations_}) {
        if (Bound known = cache->find(key)) {
          return known;
        }
      }
    }
    const Bound usual = try_values(values);
    Bound bound = usual ? usual
                        : std::make_shared<const Program>(
                              build_program(graph::specialize(graph_, values), options_));
    const auto lock = acquire(Lock::Programs);
    (usual ? bindings_ : specializations_).insert(key, bound);
    return bound;
  }

 private:
  /// Null unless the kernels serve these values.
  Bound try_values(std::span<const int64_t> values) const {
    try {
      if (parts_ &&
          std::ranges::all_of(conditions_(values), [](int64_t each) { return each >= 0; })) {
        return std::make_shared<const Program>(with_values(*parts_, values));
      }
    } catch (const InternalError&) {
      throw;
    } catch (const Error&) {
      // The terms of a formula may overflow though they cancel. A size that is really too large is
      // refused again as a number.
      return nullptr;
    }
    return nullptr;
  }

  Program with_values(Parts parts, std::span<const int64_t> values) const {
    const std::vector<int64_t> numbers = dims_(values);
    auto next = numbers.begin();
    for_each_symbolic_dim(parts, [&](Dim& dim) { dim = *next++; });
    codegen::Executable& executable = parts.executable;
    for (size_t check = 0; check < executable.checks.size(); ++check) {
      executable.checks[check].complaint = executable.checked_ranges[check].complaint();
    }
    tighten_arena(executable);
    evaluate_work(parts, graph_.symbols, values);
    return assemble(std::move(parts));
  }

  graph::Graph graph_;
  Options options_;
  /// They serve the values for which no condition is negative.
  std::optional<Parts> parts_;
  graph::SizeEvaluator conditions_;
  graph::SizeEvaluator dims_;
  mutable LruCache<Bound> bindings_{kMostBindings, SIZE_MAX};
  mutable LruCache<Bound> specializations_{kMostSpecializations, SIZE_MAX};
};

std::shared_ptr<const SymbolicProgram> build_symbolic(const graph::Graph& graph,
                                                      const Options& options,
                                                      std::string* explanation,
                                                      const Interrupt& interrupt) {
  return std::make_shared<const SymbolicProgram>(graph, options, explanation, interrupt);
}

Bound SizedProgram::bind(const Program& program, std::span<const int64_t> values) {
  if (!program.symbolic) {
    graph::check_values({}, values);
  }
  return program.symbolic->bind(values);
}

}  // namespace frit::runtime
