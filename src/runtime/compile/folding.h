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

#include "runtime/cache/lru_cache.h"
#include "runtime/compile/program.h"

namespace frit::runtime {

class Folding {
 public:
  /// Moves the launches that run once out of `parts`. Returns null if there are none.
  static std::shared_ptr<const Folding> take_from(Parts& parts, const graph::Graph& graph);

  /// The same work on other constants. `identities` are those of the graph's first inputs.
  std::shared_ptr<const Folding> with(std::span<const int64_t> identities) const;

  /// The inputs that the remaining launches take: those of the graph, and then the folded values.
  /// One that only another fold reads is null. `run` runs a program of one launch on such a list.
  using Runner = std::function<void(const Program&, std::span<void* const>)>;
  void complete(std::pmr::vector<void*>& inputs, const Runner& run) const;
  bool is_computed() const { return is_computed_; }

 private:
  struct Fold {
    Program program;
    int64_t bytes = 0;
    /// The folds that it reads.
    std::vector<int> operands;
    bool is_needed = false;
  };

  /// For each fold: its kernel, and the keys of what that reads.
  std::vector<std::string> keys() const;
  void compute(std::span<void* const> inputs, const Runner& run) const;

  std::shared_ptr<const std::vector<Fold>> folds_;
  /// Of each of the graph's inputs.
  std::vector<int64_t> identities_;
  mutable std::mutex computing_;
  mutable std::atomic<bool> is_computed_ = false;
  mutable std::vector<std::shared_ptr<void>> values_;
};

/// What programs fold from constants that are not the same in each run.
class Foldings {
 public:
  /// What must live for some identities to keep their meaning.
  using Holdings = std::vector<std::shared_ptr<const void>>;

  /// Null if there are no identities, or the program folds nothing.
  std::shared_ptr<const Folding> find(const Program& program, std::span<const int64_t> identities,
                                      const std::function<Holdings()>& holdings);

 private:
  struct Prepared {
    Holdings holdings;
    std::shared_ptr<const Folding> original;
    std::shared_ptr<const Folding> folding;
  };

  static constexpr size_t kMostSets = 4096;
  LruCache<std::shared_ptr<const Prepared>> prepared_{kMostSets, SIZE_MAX};
};

/// A number for `graph::Input::identity` that no other constant has, nor any address.
int64_t new_identity();

}  // namespace frit::runtime
