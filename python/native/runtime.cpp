/// Programs over the memory of a host's tensors, labels, random keys, counters and threads.

#include <array>
#include <memory_resource>

#include "binding.h"

namespace frit::python {
namespace {

using namespace nb::literals;
using Strided = std::vector<std::pair<Tensor, Strides>>;
using Addresses = std::pmr::vector<void*>;

void make_program(Program* program, const Strided& inputs, const Strided& outputs,
                  const std::vector<std::pair<Tensor, Tensor>>& stores) {
  ProgramSpec spec;
  for (const auto& [placeholder, strides] : inputs) {
    spec.inputs.push_back({placeholder, strides});
  }
  for (const auto& [value, strides] : outputs) {
    spec.outputs.push_back({value, strides});
  }
  for (const auto& [placeholder, value] : stores) {
    spec.stores.push_back({placeholder, value});
  }
  const nb::gil_scoped_release unlocked;
  new (program) Program(spec);
}

void read_addresses(const nb::sequence& tensors, Addresses& addresses) {
  static const nb::handle method = PyUnicode_InternFromString("data_ptr");
  addresses.reserve(nb::len(tensors));
  for (const nb::handle tensor : tensors) {
    const nb::object address = tensor.attr(method)();
    addresses.push_back(PyLong_AsVoidPtr(address.ptr()));
    if (addresses.back() == nullptr && PyErr_Occurred() != nullptr) {
      throw nb::python_error();
    }
  }
}

void run_program(const Program& program, const nb::sequence& inputs, const nb::sequence& outputs) {
  std::array<std::byte, 1024> buffer;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  std::pmr::monotonic_buffer_resource memory(buffer.data(), buffer.size());
  Addresses input_addresses(&memory);
  Addresses output_addresses(&memory);
  read_addresses(inputs, input_addresses);
  read_addresses(outputs, output_addresses);
  const nb::gil_scoped_release unlocked;
  program.run(input_addresses, output_addresses);
}

/// Calls `function` while a C++ guard lives, so that guards end in order and on their own thread.
template <typename Guard, typename... Arguments>
nb::object call_within(const nb::callable& function, const Arguments&... arguments) {
  const Guard guard(arguments...);
  return function();
}

/// The entry points of an OpenMP runtime that the host has loaded.
struct OpenMp {
  void (*parallel)(void (*body)(void*), void* data, unsigned threads, unsigned flags);
  int (*team_size)();
  int (*thread_number)();

  /// Always starts the host's full team: a runtime ends the threads that a smaller one leaves out.
  void operator()(int count, const std::function<void(int)>& body) const {
    auto share = [&] {
      for (int index = thread_number(); index < count; index += team_size()) {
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

void use_openmp(uintptr_t parallel, uintptr_t team_size, uintptr_t thread_number) {
  OpenMp openmp{};
  assign(openmp.parallel, parallel);
  assign(openmp.team_size, team_size);
  assign(openmp.thread_number, thread_number);
  set_parallel_for(openmp);
}

}  // namespace

void bind_runtime(nb::module_& module) {
  nb::class_<Program>(module, "Program")
      .def("__init__", &make_program, "inputs"_a, "outputs"_a, "stores"_a)
      .def("run", &run_program, "inputs"_a, "outputs"_a,
           nb::sig("def run(self, inputs: collections.abc.Sequence[object], "
                   "outputs: collections.abc.Sequence[object]) -> None"),
           "Each has a `data_ptr()`, and the dtype, shape and strides that were compiled in.")
      .def("explain", &Program::explain);
  nb::class_<Stats>(module, "Stats")
      .def_ro("kernels_compiled", &Stats::kernels_compiled)
      .def_ro("kernels_launched", &Stats::kernels_launched)
      .def_ro("compile_seconds", &Stats::compile_seconds)
      .def_ro("arena_bytes", &Stats::arena_bytes)
      .def_ro("arena_lower_bound", &Stats::arena_lower_bound);
  module.def("stats", &stats)
      .def(
          "placeholder", [](const Shape& shape, DType dtype) { return placeholder(shape, dtype); },
          "shape"_a, "dtype"_a)
      .def("with_label", &call_within<Label, std::string, std::string>, "function"_a, "text"_a,
           "source"_a,
           nb::sig("def with_label(function: collections.abc.Callable[[], object], text: str, "
                   "source: str) -> object"))
      .def("with_key", &call_within<RandomKey, Tensor>, "function"_a, "key"_a,
           nb::sig("def with_key(function: collections.abc.Callable[[], object], key: Tensor) -> "
                   "object"))
      .def("set_num_threads", &set_num_threads, "threads"_a)
      .def("use_openmp", &use_openmp, "parallel"_a, "team_size"_a, "thread_number"_a,
           "Takes the addresses of GOMP_parallel, omp_get_num_threads and omp_get_thread_num.")
      .def("release_cached_memory", &release_cached_memory);
}

}  // namespace frit::python
