/// Programs over the memory of a host's tensors.

#include <array>
#include <bit>
#include <memory_resource>

#include "binding.h"

namespace frit::python {
namespace {

using namespace nb::literals;
using Strided = std::vector<std::pair<Tensor, SymbolicStrides>>;

/// Python does that only between its own instructions, so Ctrl-C would wait for a whole compile.
void run_signal_handlers() {
  const nb::gil_scoped_acquire locked;
  if (PyErr_CheckSignals() != 0) {
    throw nb::python_error();
  }
}

void make_program(Program* program, const Strided& inputs, const Strided& outputs,
                  const std::vector<std::pair<Tensor, Tensor>>& stores, const Shape& sizes,
                  const std::vector<size_t>& constants, bool is_deterministic, bool allows_tf32,
                  bool reduces_overhead, uintptr_t stream) {
  ProgramSpec spec{.interrupt = run_signal_handlers,
                   .is_deterministic = is_deterministic,
                   .allows_tf32 = allows_tf32,
                   .reduces_overhead = reduces_overhead,
                   .stream = std::bit_cast<void*>(stream)};
  for (const auto& [placeholder, strides] : inputs) {
    spec.inputs.push_back({placeholder, strides});
  }
  for (const auto& [value, strides] : outputs) {
    spec.outputs.push_back({value, strides});
  }
  for (const auto& [placeholder, value] : stores) {
    spec.stores.push_back({placeholder, value});
  }
  for (const size_t input : constants) {
    spec.inputs.at(input).is_constant = true;
  }
  spec.sizes = sizes;
  const nb::gil_scoped_release unlocked;
  new (program) Program(spec);
}

void* as_pointer(nb::handle integer) {
  void* pointer = PyLong_AsVoidPtr(integer.ptr());
  if (pointer == nullptr && PyErr_Occurred() != nullptr) {
    throw nb::python_error();
  }
  return pointer;
}

void* address_of(nb::handle tensor) {
  static const nb::handle method = PyUnicode_InternFromString("data_ptr");
  return as_pointer(tensor.attr(method)());
}

/// A float or a bool is the one element of a tensor, which lives in `memory`.
void* address_of_input(nb::handle value, std::pmr::memory_resource& memory) {
  std::pmr::polymorphic_allocator<> allocator(&memory);
  if (nb::isinstance<nb::float_>(value)) {
    return allocator.new_object<double>(nb::cast<double>(value));
  }
  if (nb::isinstance<nb::bool_>(value)) {
    return allocator.new_object<bool>(nb::cast<bool>(value));
  }
  return address_of(value);
}

/// What the host lends to a program on a GPU.
struct Gpu {
  /// () -> the handle of a stream
  nb::object current_stream;
  /// (bytes) -> a tensor, whose memory only later work on the current stream may reuse
  nb::object allocate;
};

/// Holds the host's tensors until it ends, which must be with the GIL held.
class HostAllocator : public Allocator {
 public:
  explicit HostAllocator(nb::handle allocate) : allocate_(allocate) {}

  void* allocate(size_t bytes) override {
    const nb::gil_scoped_acquire locked;
    return address_of(tensors_.emplace_back(allocate_(bytes)));
  }
  void deallocate(void* /*memory*/, size_t /*bytes*/) noexcept override {}

 private:
  nb::handle allocate_;
  std::vector<nb::object> tensors_;
};

/// The host's profiler.
struct Profiler {
  /// () -> whether it is recording
  nb::object is_on;
  /// (name) -> a context manager, whose life is one event
  nb::object event;
};

/// It must end with the GIL held.
class HostObserver : public Observer {
 public:
  explicit HostObserver(nb::handle make_event) : make_event_(make_event) {}

  void begin_kernel(std::string_view name, std::string_view source) override {
    const std::string where = source.empty() ? "" : " (" + std::string(source) + ")";
    const nb::gil_scoped_acquire locked;
    event_ = make_event_("frit::" + std::string(name) + where);
    event_.attr("__enter__")();
  }
  void end_kernel() override {
    const nb::gil_scoped_acquire locked;
    event_.attr("__exit__")(nb::none(), nb::none(), nb::none());
  }

 private:
  nb::handle make_event_;
  nb::object event_;
};

/// A program whose inputs and outputs are the host's tensors, in the slots of a list. The caller
/// vouches that the inputs have the devices, dtypes, shapes and strides that were compiled in.
struct Launch {
  Program program;
  std::vector<size_t> reads;
  /// The slot of a tuple with the values of the size symbols.
  size_t sizes;
  /// `allocate(*values[layout])` makes each output. They go to the slots from `first_write` on.
  nb::object allocate;
  std::vector<size_t> layouts;
  size_t first_write;
  std::optional<Gpu> gpu;
  Profiler profiler;
  /// Whether each of `reads` is cleared as soon as the run is done with it. Unless this is empty,
  /// the outputs are made only as they are needed.
  std::vector<bool> releases = {};

  void* make_output(const nb::list& values, size_t output) const {
    const auto arguments = nb::cast<nb::tuple>(values[layouts[output]]);
    const nb::object made = nb::steal(PyObject_CallObject(allocate.ptr(), arguments.ptr()));
    if (!made.is_valid()) {
      throw nb::python_error();
    }
    values[first_write + output] = made;
    return address_of(made);
  }

  class ListLender : public Lender {
   public:
    ListLender(const Launch& launch, const nb::list& values) : launch_(launch), values_(values) {}

    void* lend_output(size_t output) override {
      const nb::gil_scoped_acquire locked;
      return launch_.make_output(values_, output);
    }
    void take_back_input(size_t input) override {
      if (launch_.releases[input]) {
        const nb::gil_scoped_acquire locked;
        values_[launch_.reads[input]] = nb::none();
      }
    }

   private:
    const Launch& launch_;
    const nb::list& values_;
  };

  void run(const nb::list& values) const {
    std::array<std::byte, 1024> buffer;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    std::pmr::monotonic_buffer_resource memory(buffer.data(), buffer.size());
    std::pmr::vector<void*> addresses(&memory);
    addresses.reserve(reads.size() + layouts.size());
    for (const size_t slot : reads) {
      addresses.push_back(address_of_input(values[slot], memory));
    }
    for (size_t output = 0; output < layouts.size() && releases.empty(); ++output) {
      addresses.push_back(make_output(values, output));
    }
    std::pmr::vector<int64_t> size_values(&memory);
    for (const nb::handle value : nb::cast<nb::tuple>(values[sizes])) {
      size_values.push_back(nb::cast<int64_t>(value));
    }
    ListLender lender(*this, values);
    RunOptions options{.sizes = size_values, .lender = releases.empty() ? nullptr : &lender};
    std::optional<HostAllocator> allocator;
    if (gpu) {
      options.allocator = &allocator.emplace(gpu->allocate);
      options.stream = as_pointer(gpu->current_stream());
    }
    HostObserver observer(profiler.event);
    if (nb::cast<bool>(profiler.is_on())) {
      options.observer = &observer;
    }
    const nb::gil_scoped_release unlocked;
    const std::span<void* const> all(addresses);
    program.run(all.first(reads.size()), all.subspan(reads.size()), options);
  }
};

}  // namespace

void bind_programs(nb::module_& module) {
  using Slots = std::vector<size_t>;
  module.def("placeholder", &placeholder, "shape"_a, "dtype"_a, "device"_a = Device::cpu());
  nb::class_<Program>(module, "Program")
      .def("__init__", &make_program, "inputs"_a, "outputs"_a, "stores"_a, "sizes"_a, "constants"_a,
           "is_deterministic"_a = false, "allows_tf32"_a = false, "reduces_overhead"_a = false,
           "stream"_a = 0);
  nb::class_<Gpu>(module, "Gpu")
      .def(nb::init<nb::object, nb::object>(), "current_stream"_a, "allocate"_a);
  nb::class_<Profiler>(module, "Profiler")
      .def(nb::init<nb::object, nb::object>(), "is_on"_a, "event"_a);
  nb::class_<Launch>(module, "Launch")
      .def(nb::init<Program, Slots, size_t, nb::object, Slots, size_t, std::optional<Gpu>,
                    Profiler>(),
           "program"_a, "reads"_a, "sizes"_a, "allocate"_a, "layouts"_a, "first_write"_a,
           "gpu"_a.none(), "profiler"_a)
      .def_ro("reads", &Launch::reads)
      .def_rw("releases", &Launch::releases)
      .def("run", &Launch::run, "values"_a, nb::sig("def run(self, values: list[object]) -> None"));
}

}  // namespace frit::python
