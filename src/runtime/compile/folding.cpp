#include "runtime/compile/folding.h"

#include <atomic>
#include <unordered_map>
#include <utility>

#include "graph/ir/fail.h"
#include "runtime/memory/pool.h"
#include "runtime/support/locks.h"

namespace frit::runtime {
namespace {

using codegen::Binding;

/// Whoever holds a value also holds the kernels and the constants whose addresses are in its key.
class SharedValues {
 public:
  std::shared_ptr<void> find(const std::string& key) {
    const auto lock = acquire(Lock::Programs);
    const auto found = values_.find(key);
    return found == values_.end() ? nullptr : found->second.lock();
  }

  void insert(const std::string& key, const std::shared_ptr<void>& value) {
    const auto lock = acquire(Lock::Programs);
    if (values_.size() >= next_sweep_) {
      std::erase_if(values_, [](const auto& entry) { return entry.second.expired(); });
      next_sweep_ = 2 * values_.size() + 1;
    }
    values_[key] = value;
  }

 private:
  std::unordered_map<std::string, std::weak_ptr<void>> values_;
  size_t next_sweep_ = 0;
};

SharedValues& shared_values() {
  static auto* const instance = new SharedValues;
  return *instance;
}

/// A key that names those of its operands would double in length at each level of a deep graph.
constexpr size_t kLongestKey = 4096;

}  // namespace

std::shared_ptr<const Folding> Folding::take_from(Parts& parts, const graph::Graph& graph) {
  auto folding = std::make_shared<Folding>();
  std::vector<Fold>& folds = folding->folds_;
  const auto first_folded = static_cast<int>(graph.inputs.size());
  std::vector<MachineCode> all_code = std::exchange(parts.code, {});
  auto code = all_code.begin();
  for (codegen::Launch& launch : std::exchange(parts.executable.launches, {})) {
    std::string key = fmt::format("{}(", reinterpret_cast<void*>(code->function));
    for (const Binding& argument : launch.arguments) {
      const int fold = argument.index - first_folded;
      if (argument.space != Binding::Space::Input || fold == std::ssize(folds)) {
        continue;
      }
      if (launch.folded_bytes != 0) {
        key += fmt::format(
            "{}+{},",
            fold < 0 ? std::to_string(graph.inputs[argument.index].identity) : folds[fold].key,
            argument.byte_offset);
      } else if (fold >= 0) {
        folds[fold].is_needed = true;
      }
    }
    if (launch.folded_bytes == 0) {
      parts.executable.launches.push_back(std::move(launch));
      parts.code.push_back(std::move(*code++));
      continue;
    }
    const int64_t bytes = launch.folded_bytes;
    Parts own{.device = parts.device, .code = {std::move(*code++)}};
    own.executable.slots = parts.executable.slots;
    if (launch.scratch.arena_offset != schedule::kAbsent) {
      launch.scratch.arena_offset = 0;
      own.executable.arena_bytes = launch.scratch.bytes * launch.workers;
    }
    key = key.size() > kLongestKey ? std::to_string(new_identity())
                                   : fmt::format("{}{})", key, launch.tasks);
    own.executable.launches.push_back(std::move(launch));
    folds.push_back({assemble(std::move(own)), bytes, std::move(key)});
  }
  return folds.empty() ? nullptr : folding;
}

void Folding::compute(std::span<void* const> inputs, const Runner& run) const {
  std::vector<void*> addresses(inputs.begin(), inputs.end());
  std::vector<std::shared_ptr<void>> values;
  for (const Fold& fold : folds_) {
    const std::shared_ptr<void> known = shared_values().find(fold.key);
    values.push_back(known ? known : allocate(fold.bytes));
    addresses.push_back(values.back().get());
    if (!known) {
      run(fold.program, addresses);
      shared_values().insert(fold.key, values.back());
    }
  }
  for (size_t fold = 0; fold < folds_.size(); ++fold) {
    values[fold] = folds_[fold].is_needed ? values[fold] : nullptr;
  }
  values_ = std::move(values);
}

void Folding::complete(std::pmr::vector<void*>& inputs, const Runner& run) const {
  if (!is_computed_.load(std::memory_order_acquire)) {
    const ForkDelay delay;
    const std::scoped_lock lock(computing_);
    if (!is_computed_) {
      compute(inputs, run);
      is_computed_ = true;
    }
  }
  for (const std::shared_ptr<void>& value : values_) {
    inputs.push_back(value.get());
  }
}

int64_t new_identity() {
  static constinit std::atomic<int64_t> last = 0;
  return --last;
}

}  // namespace frit::runtime
