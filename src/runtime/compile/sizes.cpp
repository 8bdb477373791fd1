#include "runtime/compile/sizes.h"

#include <algorithm>
#include <bit>
#include <deque>

#include "graph/symbolic/evaluator.h"
#include "graph/symbolic/shape_guards.h"
#include "runtime/cache/lru_cache.h"
#include "runtime/compile/tighten.h"
#include "runtime/debug/attribution.h"
#include "runtime/mesh/plan.h"
#include "runtime/support/locks.h"

namespace frit::runtime {
namespace {

using Bound = std::shared_ptr<const Program>;

/// Giving values takes microseconds, so it is worth remembering only for a loop over a few sizes.
constexpr size_t kMostBindings = 8;
/// One that is forgotten is only scheduled again, as long as its kernels are still cached.
constexpr size_t kMostSpecializations = 16;

/// A GPU's kernels are compiled again for a class of sizes that has had so many runs, for up to so
/// many classes.
constexpr int kRunsOfAClass = 64;
constexpr size_t kMostClasses = 8;
/// So many 16-bit elements fill the widest access.
constexpr int64_t kMultiple = 8;

/// All that a symbol's class promises: that it is a multiple, and at most a power of 16.
struct SizeClass {
  explicit SizeClass(int64_t value)
      : multiple(value > 0 && value % kMultiple == 0 ? kMultiple : 1),
        bits((std::bit_width<uint64_t>(std::max<int64_t>(value, 2) - 1) + 3) / 4 * 4) {}

  /// What the symbol is that multiple of.
  Dim factor_of(const Dim& symbol) const {
    const int64_t most =
        std::min(graph::upper_bound(symbol), bits < 63 ? int64_t{1} << bits : INT64_MAX);
    return size_symbol(*graph::name_of_symbol(symbol),
                       graph::ceil_div(graph::lower_bound(symbol), multiple), most / multiple);
  }

  friend bool operator==(const SizeClass&, const SizeClass&) = default;
  int64_t multiple;
  int bits;
};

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
    options_.candidate = schedule::Candidate::Usual;  // a run must not stop to measure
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
    count_run(values);
    {
      const auto lock = acquire(Lock::Programs);
      for (LruCache<Bound>* cache : {&bindings_, &specializations_}) {
        if (Bound known = cache->find(key)) {
          return known;
        }
      }
    }
    std::shared_ptr<Program> usual = try_class(values);
    usual = usual ? usual : try_values(values);
    const auto bound =
        usual
            ? usual
            : std::make_shared<Program>(build_program(graph::specialize(graph_, values), options_));
    bound->statement = graph::spans_processes(options_.device) ? statement_of(graph_, values) : "";
    const auto lock = acquire(Lock::Programs);
    (usual ? bindings_ : specializations_).insert(key, bound);
    return bound;
  }

 private:
  /// Kernels that know their sizes to be bounded have 32-bit indices and tiles to suit, and those
  /// that know multiples have wide accesses.
  struct Class {
    std::vector<SizeClass> sizes;
    int runs = 0;
    std::shared_ptr<const SymbolicProgram> program = nullptr;
  };

  /// Lock::Programs is held.
  Class* find_class(std::span<const int64_t> values) const {
    const auto found = std::ranges::find_if(classes_, [&](const Class& each) {
      return std::ranges::equal(each.sizes, values, {}, {}, [](int64_t x) { return SizeClass(x); });
    });
    return found == classes_.end() ? nullptr : &*found;
  }

  void count_run(std::span<const int64_t> values) const {
    if (options_.device.kind != DeviceKind::Cuda || options_.is_deterministic || !parts_) {
      return;
    }
    auto lock = acquire(Lock::Programs);
    Class* own = find_class(values);
    if (own == nullptr && classes_.size() < kMostClasses * kMostClasses) {
      own = &classes_.emplace_back(Class{{values.begin(), values.end()}});
    }
    if (own == nullptr || own->runs == kRunsOfAClass) {
      return;
    }
    ++own->runs;
    if (own->runs != kRunsOfAClass ||
        std::ranges::count(classes_, kRunsOfAClass, &Class::runs) > int64_t{kMostClasses}) {
      return;
    }
    lock.unlock();
    graph::Graph narrow = graph::substituted(graph_, [&](const Dim& symbol) {
      const SizeClass& size =
          own->sizes[std::ranges::find(graph_.symbols, symbol) - graph_.symbols.begin()];
      return size.factor_of(symbol) * size.multiple;
    });
    narrow.symbols.resize(values.size());
    std::ranges::transform(own->sizes, graph_.symbols, narrow.symbols.begin(),
                           &SizeClass::factor_of);
    auto program = std::make_shared<const SymbolicProgram>(narrow, options_, nullptr, Interrupt());
    lock.lock();
    own->program = std::move(program);
    bindings_.clear();
  }

  std::shared_ptr<Program> try_class(std::span<const int64_t> values) const {
    auto lock = acquire(Lock::Programs);
    const Class* own = find_class(values);
    if (own == nullptr || !own->program) {
      return nullptr;
    }
    lock.unlock();
    std::vector<int64_t> factors(values.size());
    std::ranges::transform(values, own->sizes, factors.begin(), std::divides(), {},
                           &SizeClass::multiple);
    return own->program->try_values(factors);
  }

  /// Null unless the kernels serve these values.
  std::shared_ptr<Program> try_values(std::span<const int64_t> values) const {
    try {
      if (parts_ &&
          std::ranges::all_of(conditions_(values), [](int64_t each) { return each >= 0; })) {
        return std::make_shared<Program>(with_values(*parts_, values));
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
  mutable std::deque<Class> classes_;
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
