// No static object in libfrit is ever destroyed, and that includes LLVM's. Those are made on first
// use, so they would die before a static object of the user's that evaluates in its destructor, and
// under a thread that is still compiling at exit.
//
// The linker sends the library's registrations of destructors here, through --wrap.

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int __wrap___cxa_atexit(void (* /*destructor*/)(void*), void* /*object*/,
                                   void* /*library*/) {
  return 0;
}
