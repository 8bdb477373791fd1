#include "binding.h"

namespace frit::python {
namespace {

/// Eager PyTorch reports a bad index as an IndexError or as a RuntimeError, so frit's is both.
void bind_errors(nb::module_& module) {
  const nb::exception<Error> error(module, "Error", PyExc_RuntimeError);
  const nb::exception<InternalError> internal(module, "InternalError", error);
  const nb::exception<IndexError> index(module, "BadIndexError",
                                        nb::make_tuple(error, nb::handle(PyExc_IndexError)));
}

}  // namespace
}  // namespace frit::python

NB_MODULE(_native, module) {
  using namespace frit::python;
  module.doc() =
      "What the package uses of frit's C++ API. The headers in include/frit describe it.";
  // Compiled graphs live in Dynamo's caches until the process ends.
  nb::set_leak_warnings(false);
  // Each tensor's device is PyTorch's choice, so FRIT_DEVICE has no say.
  frit::set_default_device(frit::Device::cpu());
  bind_errors(module);
  bind_sizes(module);
  bind_tensor(module);
  bind_elementwise(module);
  bind_structure(module);
  bind_layers(module);
  bind_programs(module);
  bind_runtime(module);
  bind_onnx(module);
}
