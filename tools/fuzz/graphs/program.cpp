#include "fuzz/graphs/program.h"

#include <map>

#include "api/tensor/handle.h"
#include "fuzz/graphs/device.h"
#include "fuzz/graphs/resize.h"
#include "graph/ir/fail.h"
#include "graph/ir/shape.h"
#include "graph/symbolic/symbolic.h"

namespace frit::test {
namespace {

using graph::Node;
using graph::NodeRef;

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

/// `written` has the memory of each result.
void expect_no_stores(const Case& test, std::span<const HostArray> written,
                      const DeviceMemory& copies) {
  for (size_t i = 0; i < written.size(); ++i) {
    if (const NodeRef& destination = test.results[i].destination) {
      copies.fetch(*written[i].node());
      const Estimates before = elements_of(*test.input_of(*destination).memory);
      expect(describe_mismatch(before, *written[i].node()).empty(),
             "a run that raises stores nothing");
    }
  }
}

}  // namespace

Program program_of(const Case& test, const Shape& symbols) {
  ProgramSpec spec{.sizes = symbols};
  for (const auto& [value, striding, destination] : test.results) {
    if (destination) {
      spec.stores.push_back({api::wrap(destination), api::wrap(value)});
    } else {
      spec.outputs.push_back({api::wrap(value), symbolic_strides_for(value->shape, striding)});
    }
  }
  for (const auto& [placeholder, memory, donated, is_constant] : test.inputs) {
    spec.inputs.push_back({api::wrap(placeholder),
                           symbolic_strides_for(placeholder->shape, striding_of(*memory)),
                           is_constant && graph::is_constant(placeholder->shape)});
  }
  return Program(spec);
}

std::vector<NodeRef> run_program(const Program& program, const Case& test,
                                 std::span<const int64_t> sizes) {
  std::vector<HostArray> written;
  std::vector<void*> outputs;
  std::map<const Node*, void*> writable;
  const Device device = test.results.front().value->device;
  DeviceMemory copies(device);
  for (const auto& [value, striding, destination] : test.results) {
    if (destination) {
      const Node& memory = *test.input_of(*destination).memory;
      written.push_back(writable_copy(memory));
      writable[&memory] = copies.address_of(*written.back().node());
    } else {
      written.push_back(array_of(*value, striding));
      outputs.push_back(copies.address_of(*written.back().node()));
    }
  }
  std::vector<void*> inputs;
  for (const Case::Input& input : test.inputs) {
    const Node* memory = input.memory.get();
    inputs.push_back(writable.contains(memory) ? writable[memory] : copies.address_of(*memory));
  }
  GuardedAllocator allocator;
  try {
    program.run(inputs, outputs,
                {.allocator = device == Device::cpu() ? &allocator : nullptr, .sizes = sizes});
  } catch (const Error&) {
    expect_no_stores(test, written, copies);
    throw;
  }

  std::vector<NodeRef> results;
  for (const HostArray& array : written) {
    copies.fetch(*array.node());
    expect(array.gaps_are_untouched(), "a program writes nothing between its outputs' elements");
    results.push_back(array.node());
  }
  return results;
}

}  // namespace frit::test
