/// The GPUs of this process. frit uses their primary contexts, which it shares with the CUDA
/// runtime and PyTorch, and keeps them until the process ends.
#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "runtime/cuda/libraries.h"
#include "schedule/target.h"

namespace frit::runtime::cuda {

struct Context {
  int ordinal = 0;
  abi::Handle handle = nullptr;
  /// Where frit's own device memory comes from, unless the GPU has no pools.
  abi::Handle pool = nullptr;
  schedule::Gpu gpu = {};
};

/// These throw without a driver or that GPU, and in a child forked after the driver had started.
int count_devices();
const Context& context_of(int ordinal);

/// The contexts that exist already and can be used. It starts nothing.
std::vector<const Context*> open_contexts();

/// Makes a context current on this thread, and then puts back the one that the caller had.
/// Meanwhile the thread may load code and allocate, even if a stream is being captured.
class CurrentContext {
 public:
  explicit CurrentContext(const Context& context);
  CurrentContext(const CurrentContext&) = delete;
  CurrentContext& operator=(const CurrentContext&) = delete;
  ~CurrentContext();

 private:
  abi::Handle outer_ = nullptr;
  bool has_switched_ = false;
  int capture_mode_ = abi::kRelaxedCapture;
};

/// Throws for a failure of the driver. `doing` completes "cannot ...".
void check(abi::Status status, std::string_view doing);

/// Waits for all streams, which would end a capture, and then does what `release_later` put off.
void synchronize(const Context& context);

/// Whether the stream's work goes into a CUDA graph, in place of running.
bool is_capturing(const Context& context, abi::Handle stream);

/// Keeps what a CUDA graph refers to until the process ends, as any later time may see a replay.
void keep_for_graphs(std::shared_ptr<const void> used);

/// Runs `release` with the context current, for a destructor. It does nothing in a forked child,
/// nor once the driver has shut down at exit, when what would be released is gone anyway.
void clean_up(const Context& context, const std::function<void()>& release) noexcept;

/// For a destructor whose memory or code a queued kernel may still use. It cannot wait for that, as
/// it may run in the middle of a capture.
void release_later(const Context& context, std::function<void()> release) noexcept;
bool has_releases_due(const Context& context);

}  // namespace frit::runtime::cuda
