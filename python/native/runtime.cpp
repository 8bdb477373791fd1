/// Programs over the memory of a host's tensors, labels, random keys, counters and threads.

#include <array>
#include <memory_resource>

#include "binding.h"

namespace frit::python {
namespace {

using namespace nb::literals;
using Strided = std::vector<std::pair<Tensor, Strides>>;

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

void* address_of(nb::handle tensor) {
  static const nb::handle method = PyUnicode_InternFromString("data_ptr");
  void* address = PyLong_AsVoidPtr(tensor.attr(method)().ptr());
  if (address == nullptr && PyErr_Occurred() != nullptr) {
    throw nb::python_error();
  }
  return address;
}

/// A program whose inputs and outputs are the host's tensors, in the slots of a list. The caller
/// vouches that the inputs have the dtypes, shapes and strides that were compiled in.
struct Launch {
  Program program;
  std::vector<size_t> reads;
  /// `allocate(*layout)` makes each output. They go to the slots from `first_write` on.
  nb::object allocate;
  std::vector<nb::tuple> layouts;
  size_t first_write;

  void run(const nb::list& values) const {
    std::array<std::byte, 1024> buffer;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    std::pmr::monotonic_buffer_resource memory(buffer.data(), buffer.size());
    std::pmr::vector<void*> addresses(&memory);
    addresses.reserve(reads.size() + layouts.size());
    for (const size_t slot : reads) {
      addresses.push_back(address_of(values[slot]));
    }
    size_t slot = first_write;
    for (const nb::tuple& layout : layouts) {
      const nb::object output = nb::steal(PyObject_CallObject(allocate.ptr(), layout.ptr()));
      if (!output.is_valid()) {
        throw nb::python_error();
      }
      addresses.push_back(address_of(output));
      values[slot++] = output;
    }
    const nb::gil_scoped_release unlocked;
    const std::span<void* const> all(addresses);
    program.run(all.first(reads.size()), all.subspan(reads.size()));
  }
};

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
      .def("__init__", &make_program, "inputs"_a, "outputs"_a, "stores"_a);
  nb::class_<Launch>(module, "Launch")
      .def(nb::init<Program, std::vector<size_t>, nb::object, std::vector<nb::tuple>, size_t>(),
           "program"_a, "reads"_a, "allocate"_a, "layouts"_a, "first_write"_a,
           nb::sig("def __init__(self, program: Program, reads: collections.abc.Sequence[int], "
                   "allocate: object, layouts: collections.abc.Sequence[object], "
                   "first_write: int) -> None"))
      .def_ro("reads", &Launch::reads)
      .def("run", &Launch::run, "values"_a, nb::sig("def run(self, values: list[object]) -> None"));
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
