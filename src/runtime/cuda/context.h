/// The GPUs of this process. frit uses their primary contexts, which it shares with the CUDA
/// runtime and PyTorch, and keeps them until the process ends.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "runtime/cuda/libraries.h"
#include "schedule/target.h"

namespace frit::runtime::cuda {

struct Context {
  int ordinal = 0;
  abi::Handle handle = nullptr;
  /// Where frit's own device memory comes from.
  abi::Handle pool = nullptr;
  schedule::Gpu gpu = {};
};

/// These throw without a driver or that GPU, and in a child forked after the driver had started.
int count_devices();
const Context& context_of(int ordinal);

/// The contexts that exist already and can be used. It starts nothing.
std::vector<const Context*> open_contexts();

/// Makes a context current on this thread, and then puts back the one that the caller had.
class CurrentContext {
 public:
  explicit CurrentContext(const Context& context);
  CurrentContext(const CurrentContext&) = delete;
  CurrentContext& operator=(const CurrentContext&) = delete;
  ~CurrentContext();

 private:
  abi::Handle outer_ = nullptr;
  bool has_switched_ = false;
};

/// Throws for a failure of the driver. `doing` completes "cannot ...".
void check(abi::Status status, std::string_view doing);

/// Waits for all streams.
void synchronize(const Context& context);

/// Runs `release` with the context current, for a destructor. It does nothing in a forked child,
/// nor once the driver has shut down at exit, when what would be released is gone anyway.
void clean_up(const Context& context, const std::function<void()>& release) noexcept;

/// `synchronize`, for a destructor whose memory or code a queued kernel may still use.
void drain(const Context& context) noexcept;

}  // namespace frit::runtime::cuda
