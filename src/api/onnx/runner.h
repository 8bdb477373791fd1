/// Runs a graph as programs over symbolic sizes, which it traces as they are first needed.
///
/// Most graphs are one program. One that needs data on the host, such as the count of a NonZero or
/// the condition of an If, is a tree of them: each ends in a question, whose answer brings more
/// symbols and chooses among the programs that follow.
#pragma once

#include <string>

#include "api/onnx/trace.h"
#include "runtime/support/locks.h"

namespace frit::api::onnx {

class Runner {
 public:
  /// With `ports`, it is a model's own graph: their sizes with no number are symbols from the
  /// start, and each output has memory of its own.
  Runner(Graph graph, std::shared_ptr<const Context> context,
         std::optional<std::vector<OnnxPort>> ports = std::nullopt);

  const Graph& graph() const { return tracer_.graph(); }
  /// It appends what `Program::explain` gives to `explanation`, if there is one.
  Values run(Values inputs, std::string* explanation = nullptr) const;

 private:
  struct Segment;
  struct Arrival;
  using SegmentRef = std::shared_ptr<const Segment>;

  Arrival receive(const Segment& asker, Values values, std::vector<Tensor>& carried) const;
  SegmentRef follow(const Segment& asker, const Arrival& arrival, std::vector<int64_t>& sizes,
                    bool pins_sizes) const;
  SegmentRef trace(const Segment& asker, const Arrival& arrival, std::vector<int64_t> sizes,
                   bool pins_sizes) const;

  Tracer tracer_;
  std::optional<std::vector<OnnxPort>> ports_;
  /// It has no program, and asks for the inputs.
  SegmentRef root_;
  mutable runtime::Turn tracing_;
};

}  // namespace frit::api::onnx
