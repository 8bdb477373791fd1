#include "runtime/compile/folding.h"

#include <atomic>
#include <unordered_map>
#include <utility>

#include <algorithm>
#include <ranges>
#include "graph/ir/fail.h"
#include "runtime/cache/key.h"
#include "runtime/memory/mappings.h"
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

/// Weights stream faster from huge pages, which those of middling size fill only together. A slab
/// goes back to the system with the last value in it.
std::shared_ptr<void> allocate_weights(int64_t bytes) {
  constexpr int64_t kSlab = 16 << 20;
  static auto* const last = new std::pair<std::weak_ptr<void>, int64_t>;
  if (bytes < kSlab / 512 || bytes > kSlab / 8) {
    return allocate_unpooled(bytes);
  }
  const auto lock = acquire(Lock::Programs);
  auto& [known, used] = *last;
  std::shared_ptr<void> slab = known.lock();
  if (!slab || used + bytes > kSlab) {
    known = slab = allocate_unpooled(kSlab);
    used = 0;
  }
  return {slab, static_cast<std::byte*>(slab.get()) +
                    std::exchange(used, used + schedule::round_up(bytes, schedule::kAlignment))};
}

/// A key that names those of its operands would double in length at each level of a deep graph.
constexpr size_t kLongestKey = 4096;

}  // namespace

std::shared_ptr<const Folding> Folding::take_from(Parts& parts, const graph::Graph& graph) {
  auto folding = std::make_shared<Folding>();
  std::vector<Fold> folds;
  const auto first_folded = static_cast<int>(graph.inputs.size());
  std::vector<MachineCode> all_code = std::exchange(parts.code, {});
  auto code = all_code.begin();
  for (codegen::Launch& launch : std::exchange(parts.executable.launches, {})) {
    std::vector<int> operands;
    for (const Binding& argument : launch.arguments) {
      const int fold = argument.index - first_folded;
      if (argument.space != Binding::Space::Input || fold == std::ssize(folds)) {
        continue;
      }
      if (launch.folded_bytes != 0) {
        operands.insert(operands.end(), fold < 0 ? 0 : 1, fold);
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
    own.executable.launches.push_back(std::move(launch));
    folds.push_back({assemble(std::move(own)), bytes, std::move(operands)});
  }
  folding->folds_ = std::make_shared<const std::vector<Fold>>(std::move(folds));
  std::ranges::transform(graph.inputs, std::back_inserter(folding->identities_),
                         &graph::Input::identity);
  return folding->folds_->empty() ? nullptr : folding;
}

std::shared_ptr<const Folding> Folding::with(std::span<const int64_t> identities) const {
  auto other = std::make_shared<Folding>();
  other->folds_ = folds_;
  other->identities_ = identities_;
  std::ranges::copy(identities, other->identities_.begin());
  return other;
}

std::vector<std::string> Folding::keys() const {
  std::vector<std::string> keys;
  for (const Fold& fold : *folds_) {
    const Launch& launch = fold.program.launches[0];
    std::string key = fmt::format("{}(", reinterpret_cast<void*>(launch.code.function));
    for (const Binding& argument : fold.program.bindings) {
      const auto read = argument.index - std::ssize(identities_);
      if (argument.space == Binding::Space::Input && read != std::ssize(keys)) {
        key += fmt::format("{}+{},",
                           read < 0 ? std::to_string(identities_[argument.index]) : keys[read],
                           argument.byte_offset);
      }
    }
    keys.push_back(key.size() > kLongestKey ? std::to_string(new_identity())
                                            : fmt::format("{}{})", key, launch.tasks));
  }
  return keys;
}

void Folding::compute(std::span<void* const> inputs, const Runner& run) const {
  const std::vector<Fold>& folds = *folds_;
  const std::vector<std::string> names = keys();
  std::vector<std::shared_ptr<void>> values(folds.size());
  // For each fold, how many of those that must run read it.
  std::vector<int> readers(folds.size());
  std::vector<size_t> missing;
  for (size_t fold = folds.size(); fold-- > 0;) {
    if (folds[fold].is_needed || readers[fold] != 0) {
      values[fold] = shared_values().find(names[fold]);
      if (!values[fold]) {
        missing.push_back(fold);
        std::ranges::for_each(folds[fold].operands, [&](int operand) { ++readers[operand]; });
      }
    }
  }
  std::vector<void*> addresses(inputs.begin(), inputs.end());
  std::ranges::transform(values, std::back_inserter(addresses),
                         [](const auto& value) { return value.get(); });
  for (const size_t fold : std::views::reverse(missing)) {
    values[fold] = shared_values().find(names[fold]);
    const bool is_known = values[fold] != nullptr;
    values[fold] = is_known ? values[fold]
                            : (folds[fold].is_needed ? allocate_weights
                                                     : runtime::allocate)(folds[fold].bytes);
    addresses[inputs.size() + fold] = values[fold].get();
    if (!is_known) {
      run(folds[fold].program, addresses);
      shared_values().insert(names[fold], values[fold]);
      for (const Binding& argument : folds[fold].program.bindings) {
        release_pages(argument.space == Binding::Space::Input ? addresses[argument.index]
                                                              : nullptr);
      }
    }
    for (const int operand : folds[fold].operands) {
      if (--readers[operand] == 0 && !folds[operand].is_needed) {
        values[operand] = nullptr;
      }
    }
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

std::shared_ptr<const Folding> Foldings::find(const Program& program,
                                              std::span<const int64_t> identities,
                                              const std::function<Holdings()>& holdings) {
  if (identities.empty() || !program.folding) {
    return nullptr;
  }
  Key key;
  key.add(reinterpret_cast<intptr_t>(program.folding.get()));
  key.add_list(identities);
  auto lock = acquire(Lock::Traces);
  std::shared_ptr<const Prepared> known = prepared_.find(key.bytes());
  if (!known) {
    known = std::make_shared<const Prepared>(
        Prepared{holdings(), program.folding, program.folding->with(identities)});
    const auto dropped = prepared_.insert(key.bytes(), known);
    lock.unlock();
  }
  return {known, known->folding.get()};
}

int64_t new_identity() {
  static constinit std::atomic<int64_t> last = 0;
  return --last;
}

}  // namespace frit::runtime
