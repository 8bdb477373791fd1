/// Labels, random keys, counters and threads.

#include "binding.h"

namespace frit::python {
namespace {

using namespace nb::literals;

/// Calls `function` while a C++ guard lives, so that guards end in order and on their own thread.
template <typename Guard, typename... Arguments>
nb::object call_within(const nb::callable& function, const Arguments&... arguments) {
  const Guard guard(arguments...);
  return function();
}

/// The entry points of an OpenMP runtime that the host has loaded.
struct OpenMp {
  void (*parallel)(void (*body)(void*), void* data, unsigned threads, unsigned flags);
  int (*thread_count)();
  int (*thread_number)();

  /// Starts all the host's threads: a runtime ends those that a smaller region leaves out.
  void operator()(int count, const std::function<void(int)>& body) const {
    auto share = [&] {
      for (int index = thread_number(); index < count; index += thread_count()) {
        body(index);
      }
    };
    parallel([](void* data) { (*static_cast<decltype(share)*>(data))(); }, &share, 0, 0);
  }
};

template <typename Function>
void assign(Function*& function, uintptr_t address) {
  function = reinterpret_cast<Function*>(address);  // NOLINT(performance-no-int-to-ptr)
}

void use_openmp(uintptr_t parallel, uintptr_t thread_count, uintptr_t thread_number) {
  OpenMp openmp{};
  assign(openmp.parallel, parallel);
  assign(openmp.thread_count, thread_count);
  assign(openmp.thread_number, thread_number);
  set_parallel_for(openmp);
}

}  // namespace

void bind_runtime(nb::module_& module) {
  nb::class_<Stats>(module, "Stats")
      .def_ro("kernels_compiled", &Stats::kernels_compiled)
      .def_ro("kernels_launched", &Stats::kernels_launched)
      .def_ro("compile_seconds", &Stats::compile_seconds)
      .def_ro("arena_bytes", &Stats::arena_bytes)
      .def_ro("arena_lower_bound", &Stats::arena_lower_bound);
  module.def("stats", &stats)
      .def("shows_times", &shows_times)
      .def("show_fallback_time", &show_fallback_time, "op"_a, "source"_a, "seconds"_a)
      .def("with_label", &call_within<Label, std::string, std::string>, "function"_a, "text"_a,
           "source"_a,
           nb::sig("def with_label(function: collections.abc.Callable[[], object], text: str, "
                   "source: str) -> object"))
      .def("with_key", &call_within<RandomKey, Tensor>, "function"_a, "key"_a,
           nb::sig("def with_key(function: collections.abc.Callable[[], object], key: Tensor) -> "
                   "object"))
      .def("set_num_threads", &set_num_threads, "threads"_a)
      .def("use_openmp", &use_openmp, "parallel"_a, "thread_count"_a, "thread_number"_a,
           "Takes the addresses of GOMP_parallel, omp_get_num_threads and omp_get_thread_num.")
      .def("release_cached_memory", &release_cached_memory);
}

}  // namespace frit::python
