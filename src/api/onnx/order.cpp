#include "api/onnx/order.h"

#include <algorithm>
#include <set>

#include "api/io/file.h"

namespace frit::api::onnx {

std::vector<Node> in_order(std::vector<std::vector<Node>> blocks, std::string_view context) {
  std::map<int, size_t> writers;
  for (size_t index = 0; index < blocks.size(); ++index) {
    for (const Node& node : blocks[index]) {
      std::ranges::for_each(node.outputs, [&](int number) { writers[number] = index; });
    }
  }
  writers.erase(kLeftOut);
  std::vector<std::set<size_t>> awaited(blocks.size());
  std::vector<std::set<size_t>> readers(blocks.size());
  std::set<size_t> ready;
  for (size_t index = 0; index < blocks.size(); ++index) {
    std::set<int> written;
    for (const Node& node : blocks[index]) {
      for (const std::vector<int>* numbers : {&node.inputs, &node.captured}) {
        for (const int number : *numbers) {
          if (writers.contains(number) && !written.contains(number)) {
            awaited[index].insert(writers[number]);
            readers[writers[number]].insert(index);
          }
        }
      }
      written.insert(node.outputs.begin(), node.outputs.end());
    }
    if (awaited[index].empty()) {
      ready.insert(index);
    }
  }
  std::vector<Node> nodes;
  while (!ready.empty()) {
    const size_t index = ready.extract(ready.begin()).value();
    std::ranges::move(blocks[index], std::back_inserter(nodes));
    for (const size_t reader : readers[index]) {
      if (awaited[reader].erase(index); awaited[reader].empty()) {
        ready.insert(reader);
      }
    }
  }
  auto stuck = static_cast<size_t>(
      std::ranges::find_if(awaited, [](const auto& set) { return !set.empty(); }) -
      awaited.begin());
  if (stuck == blocks.size()) {
    return nodes;
  }
  for (size_t step = 0; step < blocks.size(); ++step) {
    stuck = *awaited[stuck].begin();
  }
  fail("{}: the graph has a cycle through the node {}", context, excerpt(blocks[stuck][0].name));
}

}  // namespace frit::api::onnx
