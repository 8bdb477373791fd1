/// Tests' memory on a GPU, be it real or simulated.
#pragma once

#include <functional>

#include "cuda/simulator/controls.h"
#include "graph/ir/node.h"

namespace frit::test {

/// Null unless FRIT_CUDA_PATH names the simulator's folder.
simulator::Controls* simulator_controls();

/// A stream of the current context that does not wait for the default one, like PyTorch's.
void* create_stream();

/// Captures what `work` queues on the stream, as `torch.cuda.graph` does. The result replays it.
std::function<void()> capture_graph(void* stream, const std::function<void()>& work);

/// The simulator's second GPU is tiny.
Device last_gpu();

/// A host node's memory on `device`, with the same strides and gaps, in an allocation that ends
/// where it does. An odd address becomes one that is aligned to the element and no more.
graph::NodeRef copy_to(Device device, const graph::Node& memory, bool owned = false);

/// Overwrites `memory`, gaps included, with a node of the same strides on a GPU.
void copy_back(const graph::Node& copy, const graph::Node& memory);

}  // namespace frit::test
