#pragma once

#include <atomic>
#include <utility>

namespace frit::api {

/// Puts a value in force on this thread, until it dies or a newer one of its type hides it. Users
/// hold these, so they may die in any order, on any thread, or after the thread's own variables.
template <typename T>
class Scoped {
 public:
  explicit Scoped(T value) : frame_(new Frame{std::move(value), newest}) { newest = frame_; }
  Scoped(const Scoped&) = delete;
  Scoped& operator=(const Scoped&) = delete;
  ~Scoped() {
    frame_->has_ended = true;
    free_ended();
  }

  const T& value() const { return frame_->value; }

  /// The newest that this thread made and that still lives, or null.
  static T* innermost() {
    free_ended();
    return newest == nullptr ? nullptr : &newest->value;
  }

 private:
  /// Only the thread that made it unlinks and frees it.
  struct Frame {
    T value;
    Frame* outer = nullptr;
    std::atomic<bool> has_ended = false;
  };

  static void free_ended() {
    for (Frame** link = &newest; *link != nullptr;) {
      if ((*link)->has_ended) {
        delete std::exchange(*link, (*link)->outer);
      } else {
        link = &(*link)->outer;
      }
    }
  }

  static inline thread_local constinit Frame* newest = nullptr;
  Frame* frame_;
};

}  // namespace frit::api
