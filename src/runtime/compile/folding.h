/// What a program computes from constants alone, such as packed weights. Its first run does that.
/// Programs that do the same to the same constants share the result, for as long as one lives.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <memory_resource>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "runtime/compile/program.h"

namespace frit::runtime {

class Folding {
 public:
  /// Moves the launches that run once out of `parts`. Returns null if there are none.
  static std::shared_ptr<const Folding> take_from(Parts& parts, const graph::Graph& graph);

  /// The inputs that the remaining launches take: those of the graph, and then the folded values.
  /// One that only another fold reads is null. `run` runs a program of one launch on such a list.
  using Runner = std::function<void(const Program&, std::span<void* const>)>;
  void complete(std::pmr::vector<void*>& inputs, const Runner& run) const;

 private:
  struct Fold {
    Program program;
    int64_t bytes = 0;
    /// Its kernel, and the keys of what that reads.
    std::string key;
    bool is_needed = false;
  };

  void compute(std::span<void* const> inputs, const Runner& run) const;

  std::vector<Fold> folds_;
  mutable std::mutex computing_;
  mutable std::atomic<bool> is_computed_ = false;
  mutable std::vector<std::shared_ptr<void>> values_;
};

/// A number for `graph::Input::identity` that no other constant has, nor any address.
int64_t new_identity();

}  // namespace frit::runtime
