#include "frit/io.h"
#include "fuzzer.h"

void frit::fuzz::try_input(std::string_view input) {
  static const std::string path = scratch_path("array.npy");
  write_file(path, input);
  read_or_refuse([&] { read_elements(load_npy(path), input.size()); });
}
