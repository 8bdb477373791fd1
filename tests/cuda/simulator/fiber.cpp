// A fortified longjmp refuses to change stacks.
#undef _FORTIFY_SOURCE

#include "fiber.h"

#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "fault.h"

// swapcontext makes a system call, so it only enters each stack once. _setjmp and _longjmp switch.

namespace frit::simulator {
namespace {

jmp_buf caller;
Fiber* being_made = nullptr;

}  // namespace

Fiber::Fiber() {
  void* stack = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  require(stack != MAP_FAILED && mprotect(stack, getpagesize(), PROT_NONE) == 0, Code::LaunchFailed,
          "the host has no room for a thread's stack");
  stack_ = reinterpret_cast<uintptr_t>(stack);

  // Stacks that all began at the end of a page would compete for a few sets of the cache.
  static size_t made = 0;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = stack, .ss_size = kStackBytes - made++ % 256 * 320};
  context.uc_link = nullptr;
  makecontext(&context, enter, 0);
  being_made = this;
  if (_setjmp(caller) == 0) {
    ucontext_t unused;
    swapcontext(&unused, &context);
  }
}

void Fiber::enter() {
  Fiber* const volatile self = being_made;
  if (_setjmp(self->beginning_) != 0) {
    self->body_();
  }
  _longjmp(caller, 1);
}

void Fiber::start(void (*body)()) {
  body_ = body;
  if (_setjmp(caller) == 0) {
    _longjmp(beginning_, 1);
  }
}

void Fiber::resume() {
  if (_setjmp(caller) == 0) {
    _longjmp(suspended_, 1);
  }
}

void Fiber::suspend() {
  if (_setjmp(suspended_) == 0) {
    _longjmp(caller, 1);
  }
}

}  // namespace frit::simulator
