#pragma once

#include <csetjmp>
#include <cstddef>
#include <cstdint>

namespace frit::simulator {

/// A stack on which a function runs and can be suspended. It is kept until the process ends.
class Fiber {
 public:
  Fiber();

  /// Runs `body` until it returns or suspends. What ran here before is dropped without unwinding.
  void start(void (*body)());
  /// Carries on after `suspend`.
  void resume();
  /// Called on the fiber. Returns to the caller of `start` or `resume`.
  void suspend();

  bool holds(uintptr_t address) const { return address - stack_ < kStackBytes; }

 private:
  /// Without optimization every value of a kernel has a place on the stack.
  static constexpr size_t kStackBytes = size_t{1} << 20;

  static void enter();

  uintptr_t stack_ = 0;
  void (*body_)() = nullptr;
  jmp_buf beginning_{};
  jmp_buf suspended_{};
};

}  // namespace frit::simulator
