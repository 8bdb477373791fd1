#include "fuzz/graphs/run.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <numeric>

#include "api/tensor/handle.h"
#include "frit/compile.h"
#include "fuzz/graphs/device.h"
#include "fuzz/graphs/mesh.h"
#include "fuzz/graphs/program.h"
#include "fuzz/graphs/resize.h"
#include "fuzz/graphs/small_machine.h"
#include "graph/ir/alias.h"
#include "graph/ir/build.h"
#include "graph/ir/fail.h"
#include "graph/ir/shape.h"
#include "graph/symbolic/evaluator.h"
#include "graph/symbolic/symbolic.h"
#include "support/gpu.h"
#include "support/listing.h"
#include "support/settings.h"

namespace frit::test {
namespace {

using graph::Node;
using graph::NodeRef;
using Tensors = std::vector<Tensor>;

Tensor owned_copy(const Node& memory) {
  const auto [tensor, data] = api::allocate_tensor(memory.shape, memory.dtype);
  const int64_t bytes = memory.shape.numel() * size_of(memory.dtype);
  std::copy_n(memory.buffer()->data, bytes, data);
  return tensor;
}

Tensors arguments_of(const Case& test) {
  std::map<const Node*, Tensor> memories;
  Tensors arguments;
  for (const auto& [placeholder, memory, donated, is_constant] : test.inputs) {
    Tensor& shared = memories[memory.get()];
    if (!shared.defined() && placeholder->device != Device::cpu()) {
      shared = api::wrap(copy_to(placeholder->device, *memory, donated));
    } else if (!shared.defined() && donated) {
      shared = owned_copy(*memory);
    }
    const Node& source = shared.defined() ? api::peek(shared) : *memory;
    arguments.push_back(
        api::wrap(Node::make(source.dtype, source.shape, *source.buffer(), source.device)));
    if (test.mesh) {
      arguments.back() =
          placed_at_random(arguments.back(), *test.mesh, test.seed * 64 + arguments.size());
      eval(arguments.back());
    }
  }
  return arguments;
}

/// The results as pending tensors. Only they hold the arguments afterwards.
Tensors apply_graph(const Case& test, Tensors arguments) {
  if (test.adds_gradients) {
    Case forward = test;
    forward.adds_gradients = forward.aliases_views = false;
    return with_gradients(std::move(arguments), std::bind_front(apply_graph, std::cref(forward)));
  }
  const auto replace = [&](const Node& node, const std::vector<NodeRef>& operands) -> NodeRef {
    for (size_t i = 0; i < test.inputs.size(); ++i) {
      if (test.inputs[i].placeholder.get() == &node) {
        return api::node_of(std::exchange(arguments[i], {}));
      }
    }
    if (test.mesh) {
      const uint64_t kind = static_cast<uint64_t>(node.op) * 16 + node.shape.size();
      return on_mesh(node, operands, *test.mesh, test.aliases_views, test.seed * 4096 + kind);
    }
    const std::optional<graph::Buffer> alias =
        test.aliases_views ? graph::alias_of(node, operands) : std::nullopt;
    return alias ? Node::make(node.dtype, node.shape, *alias, node.device) : NodeRef();
  };
  Tensors results;
  for (const NodeRef& root : copy_graph(test.roots(), replace)) {
    results.push_back(api::wrap(root));
  }
  return results;
}

/// A first call, with other values for all but the constants. The next must keep none of them.
void warm_up(const Case& test, const std::function<void(const Case&)>& call) {
  try {
    call(with_other_arguments(test));
  } catch (const InternalError&) {
    throw;
  } catch (const Error&) {
    return;  // Those values may be invalid.
  }
}

Tensors run_tensors(const Case& test) {
  if (test.route == Route::Compile) {
    const auto compiled =
        compile([&](Tensors arguments) { return apply_graph(test, std::move(arguments)); });
    warm_up(test, [&](const Case& other) { compiled(arguments_of(other)); });
    return compiled(arguments_of(test));
  }
  Tensors results = apply_graph(test, arguments_of(test));
  if (test.route == Route::EvalInTurn) {
    for (const Tensor& result : results) {
      eval(result);
    }
  }
  eval(results);
  return results;
}

std::vector<NodeRef> run(const Case& on_cpu, std::optional<int> threads) {
  const Case test = on_default_device(on_cpu);
  const ScopedSettings settings({.fusion = test.fusion, .threads = threads});
  if (test.route == Route::SmallMachine) {
    return run_on_small_machine(test);
  }
  if (test.route != Route::Program) {
    return api::nodes_of(run_tensors(test));
  }
  const Program program = program_of(test);
  warm_up(test, [&](const Case& other) { run_program(program, other); });
  return run_program(program, test);
}

std::string name_for(const Dim& extent) { return fmt::format("was{}", extent); }

std::vector<DynamicAxis> dynamic_axes_of(const Case& test) {
  std::vector<DynamicAxis> axes;
  for (int input = 0; input < std::ssize(test.inputs); ++input) {
    const Shape& shape = test.inputs[input].placeholder->shape;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (std::ranges::count(test.resizable, shape[axis].value()) != 0) {
        axes.push_back({input, axis, name_for(shape[axis])});
      }
    }
  }
  return axes;
}

/// One case for all values of its resizable extents, each of which some input has.
class SymbolicCase {
 public:
  explicit SymbolicCase(const Case& test)
      : test_(test), axes_(dynamic_axes_of(test)), traces_(axes_, {}) {
    for (const int64_t extent : test.resizable) {
      symbols_.push_back(size_symbol(name_for(extent)));
    }
    const Case general = resized(test, symbols_);
    Shape extents;
    for (const Node* node : nodes_under(general.roots())) {
      std::ranges::copy(node->shape, std::back_inserter(extents));
    }
    for (const Case::Input& input : general.inputs) {
      std::ranges::copy(input.placeholder->shape, std::back_inserter(extents));
    }
    extents_ = graph::SizeEvaluator(symbols_, extents);
    if (test.route >= Route::Program) {
      program_ = program_of(on_default_device(general), symbols_);
    }
  }

  bool has_empty_tensor(std::span<const int64_t> sizes) const {
    return std::ranges::count(extents_(sizes), 0) != 0;
  }

  std::vector<NodeRef> run(const Case& instance, std::span<const int64_t> sizes) const {
    if (program_) {
      return run_program(*program_, instance, sizes);
    }
    return api::nodes_of(test_.route == Route::Compile ? run_compiled(instance)
                                                       : run_tensors(instance));
  }

 private:
  /// This is `compile`, for a number of arguments that is not known until now.
  Tensors run_compiled(const Case& instance) const {
    std::vector<size_t> ends(instance.inputs.size());
    std::iota(ends.begin(), ends.end(), 1);
    const auto trace = [&](detail::Flattened arguments) {
      Shape sizes;
      for (const int64_t extent : test_.resizable) {
        const auto first = std::ranges::find(axes_, name_for(extent), &DynamicAxis::name);
        sizes.push_back(arguments.tensors[first->argument].size(first->axis));
      }
      return detail::Flattened{
          apply_graph(on_default_device(resized(test_, sizes)), std::move(arguments.tensors))};
    };
    return traces_.call(this, {arguments_of(instance)}, ends, trace).tensors;
  }

  const Case& test_;
  std::vector<DynamicAxis> axes_;
  detail::TraceCache traces_;
  Shape symbols_;
  graph::SizeEvaluator extents_;
  std::optional<Program> program_;
};

std::string difference(const std::vector<Estimates>& expected, const std::vector<NodeRef>& actual) {
  std::string faults;
  for (size_t i = 0; i < expected.size(); ++i) {
    const std::string fault = describe_mismatch(expected[i], *actual[i]);
    faults += fault.empty() ? "" : fmt::format("result {}: {}", i, fault);
  }
  return faults;
}

/// On a mesh, of the graph that is built there, which may hold gradients.
std::vector<Estimates> expected_on_any_device(const Case& test) {
  if (!test.mesh) {
    return expected_values(test);
  }
  Bindings bindings;
  Tensors arguments;
  for (const Case::Input& input : test.inputs) {
    const Node& memory = *input.memory;
    arguments.push_back(
        api::wrap(graph::placeholder(memory.dtype, memory.shape, test.mesh->device())));
    bindings[&api::peek(arguments.back())] = input.memory;
  }
  return reference_values(api::nodes_of(apply_graph(test, arguments)), bindings);
}

/// Whether a result is a gather with a bad index of its own, or divides by what one has checked.
bool reads_bad_index(Case test, const NodeRef& root) {
  using graph::Op;
  constexpr std::array kDivisions{Op::Div, Op::FloorDiv, Op::Fmod, Op::Remainder};
  NodeRef gather = root;
  if (std::ranges::count(kDivisions, root->op) != 0 && root->operands()[1]->op == Op::Select) {
    gather = root->operands()[1]->operands()[0];
  }
  if (gather->op != Op::Gather || root->shape.numel() == 0) {
    return false;
  }
  test.results.clear();
  for (const NodeRef& operand : gather->operands()) {
    test.results.push_back({operand});
  }
  const bool has_valid_operands = is_valid(test);
  test.results = {{gather}};
  return has_valid_operands && !is_valid(test);
}

}  // namespace

std::string difference_from_reference(const Case& test) {
  const std::vector<NodeRef> actual = run(test, test.threads);
  return difference(expected_values(test), actual);
}

std::string difference_between_thread_counts(const Case& test) {
  std::vector<Estimates> alone;
  for (const NodeRef& result : run(test, 1)) {
    alone.push_back(elements_of(*result));
  }
  return difference(alone, run(test, std::max(test.threads.value_or(5), 2)));
}

std::string fault_between_near_twins(const Case& given) {
  Case test = given;
  test.route = test.route < Route::Program ? test.route : Route::EvalTogether;
  for (Case::Result& result : test.results) {
    result = {result.value};
  }
  test.drop_unused_inputs();
  const ScopedSettings settings({.fusion = test.fusion, .threads = test.threads});
  const auto compiled = compile([&](Tensors arguments) {
    return apply_graph(on_default_device(test), std::move(arguments));
  });
  const auto fault_of = [&](const Case& twin) {
    const Case placed = on_default_device(twin);
    return difference(expected_values(twin),
                      api::nodes_of(twin.route == Route::Compile ? compiled(arguments_of(placed))
                                                                 : run_tensors(placed)));
  };
  std::string faults = fault_of(with_row_major_inputs(test));
  faults += fault_of(test);
  // A compiled function would replay the constants that it traced.
  const Case other = with_other_constants(test);
  return test.route != Route::Compile && is_valid(other) ? faults + fault_of(other) : faults;
}

std::string fault_with_symbolic_sizes(const Case& given) {
  const Case test = with_extents_in_use(given);
  if (test.resizable.empty()) {
    return "";
  }
  const ScopedSettings settings({.fusion = test.fusion, .threads = test.threads});
  const SymbolicCase symbolic(test);
  bool is_compiled = test.route >= Route::Program;
  for (const std::vector<int64_t>& sizes : sizes_to_try(test)) {
    const std::optional<Case> instance = instance_of(test, sizes);
    if (!instance || !is_valid(*instance)) {
      continue;
    }
    const double before = stats().compile_seconds;
    std::string fault = difference(expected_on_any_device(*instance),
                                   symbolic.run(on_default_device(*instance), sizes));
    // A GPU compiles a kernel once more when it first meets a pointer that is not aligned.
    if (default_device() == Device::cpu() && !test.mesh && test.route >= Route::Compile &&
        !symbolic.has_empty_tensor(sizes) && std::exchange(is_compiled, true) &&
        stats().compile_seconds != before) {
      fault += "it compiles again\n";
    }
    if (!fault.empty()) {
      return fmt::format("with {} in place of {}, {}", Shape(sizes), Shape(test.resizable), fault);
    }
  }
  return "";
}

std::string fault_on_mesh(const Case& given) {
  Case test = given;
  test.mesh = mesh_for(given);
  test.route = std::min(test.route, Route::Compile);
  for (Case::Result& result : test.results) {
    result = {result.value};
  }
  test.drop_unused_inputs();
  const std::string sizes_fault = test.seed % 4 == 0 ? fault_with_symbolic_sizes(test) : "";
  std::vector<Estimates> expected;
  try {
    test.adds_gradients = true;
    expected = expected_on_any_device(test);
  } catch (const InternalError&) {
    throw;
  } catch (const Error&) {  // It has no float, or a bitcast in the way.
    test.adds_gradients = false;
    expected = expected_on_any_device(test);
  }
  return sizes_fault + difference(expected, run(test, test.threads));
}

std::string fault_with_wild_indices(const Case& test) {
  Case wild = test;
  if (std::ranges::any_of(test.results, [](const auto& result) { return !!result.destination; })) {
    wild.route = Route::Program;
  }
  bool has_integers = false;
  for (Case::Input& input : wild.inputs) {
    const Node& old = *input.memory;
    if (is_integer(old.dtype)) {
      has_integers = true;
      const InputOptions options{
          .low = -300, .high = 300, .special_share = 0.3, .seed = old.shape.numel()};
      input.memory = input_from(random_array(old.shape, old.dtype, options)).memory;
    }
  }
  if (!has_integers) {
    return "";
  }
  try {
    run(wild, wild.threads);
  } catch (const InternalError&) {
    throw;
  } catch (const Error& error) {
    return is_valid(wild) ? fmt::format("valid indices give \"{}\"\n", error.what()) : "";
  }
  const auto needs_bad_index = [&](const NodeRef& root) { return reads_bad_index(wild, root); };
  return std::ranges::any_of(wild.roots(), needs_bad_index) ? "it does not raise\n" : "";
}

}  // namespace frit::test
