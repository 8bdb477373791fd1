#include "runtime/eval.h"

#include "graph/fail.h"
#include "graph/shape.h"
#include "runtime/program_cache.h"
#include "runtime/run.h"

namespace frit::runtime {
namespace {

using graph::Node;

std::vector<std::exception_ptr> failure_of_each(size_t outputs,
                                                const std::vector<BadIndex>& bad_indices) {
  std::vector<std::exception_ptr> failures(bad_indices.empty() ? 0 : outputs);
  for (const BadIndex& bad : bad_indices) {
    for (const int output : bad.outputs) {
      if (!failures[output]) {
        failures[output] = bad.error;
      }
    }
  }
  return failures;
}

void compute(Capture& capture) {
  const std::shared_ptr<const CachedProgram> cached = program_for(capture);
  StackMemory<1024> memory;
  std::pmr::vector<void*> addresses(&memory);
  std::pmr::vector<const graph::Buffer*> buffers(&memory);
  addresses.reserve(capture.inputs().size() + cached->arguments.size());
  buffers.reserve(capture.inputs().size());
  for (const Node* input : capture.inputs()) {
    buffers.push_back(input->buffer());
    addresses.push_back(buffers.back()->data);
  }
  std::vector<std::shared_ptr<void>> copies;
  for (const int place : capture.set_aside()) {
    const Node& view = *capture.inputs()[place];
    const auto [begin, end] = graph::reach_of(view.shape, view.buffer()->strides);
    const int64_t size = size_of(view.dtype);
    copies.push_back(move_to_copy(addresses[place], begin * size, end * size));
  }
  for (const int place : cached->arguments) {
    addresses.push_back(&capture.constants()[place]->attributes.bits);
  }
  std::pmr::vector<graph::Buffer> results(capture.outputs().size(), &memory);
  const auto bad_indices = run_into_buffers(cached->program, addresses, buffers, results);
  capture.commit(results, failure_of_each(results.size(), bad_indices));
  throw_first(bad_indices);
}

}  // namespace

void evaluate(std::span<Node* const> nodes, std::string_view reader, Keep keep) {
  bool is_done = true;
  for (const Node* node : nodes) {
    if (node->is_traced()) {
      fail(
          "{}: cannot read a traced tensor, which has no value until its program runs: return it "
          "from the compiled function, and read the result",
          reader);
    }
    is_done &= node->buffer() != nullptr;
  }
  if (is_done) {
    return;
  }
  Capture capture(nodes, Capture::Purpose::Evaluate, keep);
  if (!capture.outputs().empty()) {
    compute(capture);
  }
}

std::string explain(std::span<Node* const> nodes) {
  const Capture capture(nodes, Capture::Purpose::Explain, Keep::Updates);
  if (capture.outputs().empty()) {
    return "nothing to compute: the values are in memory\n";
  }
  return explain(capture.to_graph(capture.varying_constants()), current_options());
}

}  // namespace frit::runtime
