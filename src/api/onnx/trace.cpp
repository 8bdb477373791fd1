#include "api/onnx/trace.h"

#include <algorithm>
#include <set>

#include "api/io/file.h"
#include "api/onnx/known.h"
#include "frit/ops/shape.h"
#include "frit/runtime.h"

namespace frit::api::onnx {
namespace {

/// The same call with numbers for its sizes, or only for those that are one given expression.
Call pinned(Call call, const Dim* only = nullptr) {
  const auto numbered = [&](Shape sizes) {
    std::ranges::for_each(sizes, [&](Dim& size) {
      size = only == nullptr || size == *only ? Dim(call.guards.pin(size)) : size;
    });
    return sizes;
  };
  for (Value& value : call.inputs) {
    if (value.known) {
      value = known_value(numbered(*value.known), value.tensor.shape(), value.tensor.dtype(),
                          call.device);
    }
    for (Tensor& x : value.tensors()) {
      const Shape shape = numbered(x.shape());
      value.dequantized = shape == x.shape() ? value.dequantized : std::nullopt;
      x = reshape(x, shape);
    }
  }
  return call;
}

Values results_of(Call call) { return with_known_elements(call, call.node.op->run(call)); }

/// An op may need a number where it has a symbol, such as that of its channels. If it fails with
/// numbers for all, the message is better with them.
Values results_with_fewest_numbers(const Call& call) {
  std::vector<Dim> candidates{1};
  for (Value value : call.inputs) {
    std::ranges::for_each(value.tensors(), [&](const Tensor& x) {
      std::ranges::remove_copy_if(x.shape(), std::back_inserter(candidates), &Dim::is_constant);
    });
  }
  for (const Dim& only : candidates) {
    const size_t kept = call.guards.conditions().size();
    try {
      return results_of(only.is_constant() ? call : pinned(call, &only));
    } catch (const Error&) {
      call.guards.keep_first(kept);
    }
  }
  return results_of(pinned(call));
}

}  // namespace

Tracer::Tracer(Graph graph, std::shared_ptr<const Context> context)
    : graph_(std::move(graph)), context_(std::move(context)), spent_(graph_.nodes.size()) {
  std::set<int> is_read(graph_.outputs.begin(), graph_.outputs.end());
  for (size_t index = graph_.nodes.size(); index-- > 0;) {
    const Node& node = graph_.nodes[index];
    for (const std::vector<int>* numbers : {&node.outputs, &node.inputs, &node.captured}) {
      std::ranges::copy_if(*numbers, std::back_inserter(spent_[index]),
                           [&](int number) { return is_read.insert(number).second; });
    }
  }
}

Values Tracer::values_of(const std::vector<int>& numbers, const Progress& progress) const {
  Values values;
  for (const int number : numbers) {
    const auto& table =
        context_->constants.contains(number) ? context_->constants : progress.values;
    const auto found = table.find(number);
    values.push_back(found == table.end() ? Value() : found->second);
  }
  return values;
}

size_t Tracer::apply(const Node& node, Progress& progress, Guards& guards) const {
  const Device device = options().device;
  Call call(node, values_of(node.inputs, progress), values_of(node.captured, progress), guards,
            progress.answers, device);
  if (node.op == nullptr) {
    return node.inputs.empty() || guards.equal(call.size(0), 0) ? node.skipped : 0;
  }
  const Label label(node.type, node.name);
  Values results =
      progress.pins_sizes ? results_of(pinned(call)) : results_with_fewest_numbers(call);
  for (size_t output = 0; output < node.outputs.size(); ++output) {
    if (call.wants(output) && output >= results.size()) {
      fail("output {} is not supported", output);
    }
    if (call.wants(output)) {
      progress.values[node.outputs[output]] = std::move(results[output]);
    }
  }
  return 0;
}

Question Tracer::advance(Progress& progress, Guards& guards) const {
  while (progress.next < graph_.nodes.size()) {
    const Node& node = graph_.nodes[progress.next];
    try {
      for (size_t done = apply(node, progress, guards) + 1; done > 0; --done) {
        std::ranges::for_each(spent_[progress.next++],
                              [&](int number) { progress.values.erase(number); });
      }
      progress.answers.clear();
    } catch (Question& question) {
      return std::move(question);
    } catch (const InternalError&) {
      throw;
    } catch (const Error& error) {
      const std::string_view message(error.what());
      fail("the {} node {}: {}", node.type, excerpt(node.name),
           message.substr(message.find(' ') + 1));
    } catch (const std::out_of_range&) {
      fail("the {} node {}: an input has too few elements", node.type, excerpt(node.name));
    }
  }
  Question end{values_of(graph_.outputs, progress)};
  progress.values.clear();
  return end;
}

}  // namespace frit::api::onnx
