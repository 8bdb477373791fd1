#include "runtime/cuda/replay.h"

#include <algorithm>
#include <tuple>

#include "graph/ir/fail.h"
#include "runtime/debug/dump.h"
#include "runtime/memory/stack_memory.h"

namespace frit::runtime::cuda {
namespace {

using Owned = std::shared_ptr<void>;

/// Launching a graph costs about as much as two kernels.
constexpr size_t kLeastSteps = 3;
/// It bounds what a program keeps for streams that may be long gone.
constexpr size_t kMostGraphs = 1024;

/// The parameters of a kernel's launch, which point into its step.
class KernelCall {
 public:
  explicit KernelCall(Step& step) {
    pointers_.reserve(step.words.size() + 2);
    for (abi::Address& word : step.words) {
      pointers_.push_back(&word);
    }
    pointers_.insert(pointers_.end(), {&step.scratch, &step.scratch_bytes});
    node_ = {step.function,
             {step.blocks, 1, 1},
             {step.threads, 1, 1},
             step.shared_bytes,
             pointers_.data()};
  }

  const abi::KernelNode* node() const { return &node_; }

 private:
  StackMemory<512> memory_;
  std::pmr::vector<void*> pointers_ = std::pmr::vector<void*>(&memory_);
  abi::KernelNode node_;
};

bool is_same(const Step& a, const Step& b) {
  const auto fields = [](const Step& x) {
    return std::tie(x.function, x.plan, x.blocks, x.shared_bytes, x.scratch, x.scratch_bytes);
  };
  return fields(a) == fields(b) && std::ranges::equal(a.words, b.words);
}

}  // namespace

void Step::queue(abi::Handle stream) {
  if (plan) {
    plan->launch(words, scratch, stream);
  } else if (function != nullptr) {
    check(driver().launch(function, blocks, 1, 1, threads, 1, 1, shared_bytes, stream,
                          KernelCall(*this).node()->parameters, nullptr),
          "launch a kernel");
  }
}

/// A chain of nodes, one for each step.
class Replays::Graph {
 public:
  explicit Graph(const Context& context) : context_(context) {}

  /// Returns false if the caller must queue the steps: in the first run, and once the driver has
  /// refused the graph.
  bool launch(std::span<Step> steps, abi::Handle stream) {
    if (!std::exchange(has_run_, true) || is_refused_) {
      return false;
    }
    try {
      if (!update(steps)) {
        build(steps);
      }
    } catch (const Error& refusal) {
      if (is_debugging(Topic::Cache)) {
        log(fmt::format("cache: launching kernels singly, after \"{}\"", refusal.what()));
      }
      is_refused_ = true;
      return false;
    }
    check(driver().launch_graph(executable_.get(), stream), "launch a graph");
    return true;
  }

 private:
  struct Node {
    abi::Handle handle = nullptr;
    std::vector<abi::Address> words;
    Step step;

    void set(const Step& given) {
      words.assign(given.words.begin(), given.words.end());
      step = given;
      step.words = words;
    }
  };

  Owned owned(abi::Handle handle, abi::Status (*destroy)(abi::Handle)) const {
    return {handle, [&context = context_, destroy](abi::Handle each) {
              clean_up(context, [=] { destroy(each); });
            }};
  }

  Owned capture(Step& step) {
    abi::Handle handle = nullptr;
    if (!capturing_) {
      check(driver().create_stream(&handle, abi::kNonBlocking), "create a stream");
      capturing_ = owned(handle, driver().destroy_stream);
    }
    check(driver().begin_capture(capturing_.get(), abi::kRelaxedCapture), "begin a capture");
    std::exception_ptr failure;
    try {
      step.queue(capturing_.get());
    } catch (...) {
      failure = std::current_exception();
    }
    check(driver().end_capture(capturing_.get(), &handle), "capture the library's kernels");
    Owned graph = owned(handle, driver().destroy_graph);
    if (failure) {
      std::rethrow_exception(failure);
    }
    return graph;
  }

  void build(std::span<Step> steps) {
    abi::Handle handle = nullptr;
    check(driver().create_graph(&handle, 0), "create a graph");
    graph_ = owned(handle, driver().destroy_graph);
    nodes_ = std::vector<Node>(steps.size());
    for (size_t n = 0; n < steps.size(); ++n) {
      const abi::Handle* before = n == 0 ? nullptr : &nodes_[n - 1].handle;
      const size_t count = n == 0 ? 0 : 1;
      check(steps[n].plan ? driver().add_child(&nodes_[n].handle, graph_.get(), before, count,
                                               capture(steps[n]).get())
                          : driver().add_kernel(&nodes_[n].handle, graph_.get(), before, count,
                                                KernelCall(steps[n]).node()),
            "add to a graph");
      nodes_[n].set(steps[n]);
    }
    check(driver().instantiate(&handle, graph_.get(), 0), "instantiate a graph");
    executable_ = owned(handle, driver().destroy_executable);
  }

  /// It leaves the launches that are already queued as they were. The driver refuses where the
  /// library has come to launch other kernels.
  bool update(std::span<Step> steps) {
    if (nodes_.size() != steps.size()) {
      return false;
    }
    for (size_t n = 0; n < steps.size(); ++n) {
      if (is_same(steps[n], nodes_[n].step)) {
        continue;
      }
      if ((steps[n].plan
               ? driver().set_child(executable_.get(), nodes_[n].handle, capture(steps[n]).get())
               : driver().set_kernel(executable_.get(), nodes_[n].handle,
                                     KernelCall(steps[n]).node())) != 0) {
        return false;
      }
      nodes_[n].set(steps[n]);
    }
    return true;
  }

  const Context& context_;
  bool has_run_ = false;
  bool is_refused_ = false;
  std::vector<Node> nodes_;
  Owned capturing_;
  /// It names the nodes of the executable one.
  Owned graph_;
  Owned executable_;
};

Replays::Replays(bool reduces_overhead) : reduces_overhead_(reduces_overhead) {}

Replays::~Replays() = default;

void Replays::queue(const Context& context, size_t first, std::span<Step> steps,
                    abi::Handle stream) {
  const auto can_join = [&](const Step& step) {
    return step.plan ? reduces_overhead_ && !step.plan->is_generated() : step.function != nullptr;
  };
  const auto replay = [&](std::span<Step> part) {
    const std::scoped_lock lock(queueing_);
    const std::pair key(stream, first + (part.data() - steps.data()));
    if (!graphs_.contains(key) && graphs_.size() < kMostGraphs) {
      graphs_[key] = std::make_unique<Graph>(context);
    }
    const auto found = graphs_.find(key);
    return found != graphs_.end() && found->second->launch(part, stream);
  };
  for (std::span<Step> rest = steps; !rest.empty();) {
    const std::span<Step> part =
        rest.first(std::max<size_t>(std::ranges::find_if_not(rest, can_join) - rest.begin(), 1));
    if (part.size() < kLeastSteps || !replay(part)) {
      for (Step& step : part) {
        step.queue(stream);
      }
    }
    rest = rest.subspan(part.size());
  }
}

}  // namespace frit::runtime::cuda
