#include "frit/gguf.h"

#include "fuzzer.h"

void frit::fuzz::try_input(std::string_view input) {
  const std::string path = scratch_path("file");
  write_file(path, input);
  for (const bool map : {false, true}) {
    read_or_refuse([&] {
      for (const auto& [name, tensor] : load_gguf(path, {.map = map}).tensors) {
        read_elements(tensor.stored(), input.size());
        require(tensor.decode().shape() == tensor.shape(), "a tensor decodes to another shape");
      }
    });
  }
}
