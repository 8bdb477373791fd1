#include "random/run.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "api/handle.h"
#include "frit/compile.h"
#include "frit/program.h"
#include "graph/alias.h"
#include "graph/fail.h"
#include "graph/symbolic.h"
#include "random/small_machine.h"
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
  for (const auto& [placeholder, memory, donated] : test.inputs) {
    Tensor& shared = memories[memory.get()];
    if (!shared.defined() && donated) {
      shared = owned_copy(*memory);
    }
    const Node& source = shared.defined() ? api::peek(shared) : *memory;
    arguments.push_back(api::wrap(Node::make(source.dtype, source.shape, *source.buffer())));
  }
  return arguments;
}

/// The results as pending tensors. Only they hold the arguments afterwards.
Tensors apply_graph(const Case& test, Tensors arguments) {
  const auto replace = [&](const Node& node, const std::vector<NodeRef>& operands) -> NodeRef {
    for (size_t i = 0; i < test.inputs.size(); ++i) {
      if (test.inputs[i].placeholder.get() == &node) {
        return api::node_of(std::exchange(arguments[i], {}));
      }
    }
    const std::optional<graph::Buffer> alias =
        test.aliases_views ? graph::alias_of(node, operands) : std::nullopt;
    return alias ? Node::make(node.dtype, node.shape, *alias) : NodeRef();
  };
  Tensors results;
  for (const NodeRef& root : copy_graph(test.roots(), replace)) {
    results.push_back(api::wrap(root));
  }
  return results;
}

Tensors run_tensors(const Case& test) {
  if (test.route == Route::Compile) {
    const auto compiled =
        compile([&](Tensors arguments) { return apply_graph(test, std::move(arguments)); });
    compiled(arguments_of(test));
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

/// An arena that is full of NaN, and ends at a page that cannot be touched.
class GuardedAllocator : public Allocator {
 public:
  void* allocate(size_t bytes) override {
    const int64_t size = graph::round_up(static_cast<int64_t>(bytes), 64);
    return arrays_.emplace_back(DType::UInt8, Shape{size}, Strides{1}, Alignment::AgainstEnd)
        .data();
  }
  void deallocate(void* /*memory*/, size_t /*bytes*/) noexcept override {}

 private:
  std::vector<HostArray> arrays_;
};

std::vector<NodeRef> run_program(const Case& test) {
  ProgramSpec spec;
  std::vector<HostArray> written;
  std::vector<void*> outputs;
  std::map<const Node*, void*> writable;
  for (const auto& [value, striding, destination] : test.results) {
    if (destination) {
      const Node& memory = *test.input_of(*destination).memory;
      written.push_back(writable_copy(memory));
      writable[&memory] = written.back().data();
      spec.stores.push_back({api::wrap(destination), api::wrap(value)});
    } else {
      written.push_back(array_of(*value, striding));
      outputs.push_back(written.back().data());
      spec.outputs.push_back({api::wrap(value), written.back().strides()});
    }
  }
  std::vector<void*> inputs;
  for (const Case::Input& input : test.inputs) {
    const graph::Buffer& buffer = *input.memory->buffer();
    spec.inputs.push_back({api::wrap(input.placeholder), buffer.strides});
    inputs.push_back(writable.emplace(input.memory.get(), buffer.data).first->second);
  }
  GuardedAllocator allocator;
  Program(spec).run(inputs, outputs, {.allocator = &allocator});

  std::vector<NodeRef> results;
  for (const HostArray& array : written) {
    expect(array.gaps_are_untouched(), "a program writes nothing between its outputs' elements");
    results.push_back(array.node());
  }
  return results;
}

std::vector<NodeRef> run(const Case& test, std::optional<int> threads) {
  const ScopedSettings settings({.fusion = test.fusion, .threads = threads});
  if (test.route == Route::SmallMachine) {
    return run_on_small_machine(test);
  }
  return test.route == Route::Program ? run_program(test) : api::nodes_of(run_tensors(test));
}

std::string difference(const std::vector<Estimates>& expected, const std::vector<NodeRef>& actual) {
  std::string faults;
  for (size_t i = 0; i < expected.size(); ++i) {
    const std::string fault = describe_mismatch(expected[i], *actual[i]);
    faults += fault.empty() ? "" : fmt::format("result {}: {}", i, fault);
  }
  return faults;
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

std::string fault_with_wild_indices(const Case& test) {
  Case wild = test;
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
  } catch (const IndexError& error) {
    return is_valid(wild) ? fmt::format("valid indices give \"{}\"\n", error.what()) : "";
  }
  return "";
}

}  // namespace frit::test
