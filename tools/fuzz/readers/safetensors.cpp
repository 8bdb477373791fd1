// An input is read as a file. One that starts with a brace is also read as a header with the right
// length before it, which a mutation seldom keeps, and as an index with that file for its "shard".
#include "frit/io.h"
#include "fuzzer.h"

namespace frit::fuzz {
namespace {

void try_file(std::string_view name, std::string_view bytes, size_t most_data) {
  const std::string path = scratch_path(name);
  write_file(path, bytes);
  read_or_refuse([&] { load_safetensors_metadata(path); });
  for (const bool map : {false, true}) {
    read_or_refuse([&] {
      for (const auto& [key, tensor] : load_safetensors(path, {.map = map})) {
        read_elements(tensor, most_data);
      }
    });
  }
}

}  // namespace

void try_input(std::string_view input) {
  try_file("file", input, input.size());
  if (input.starts_with('{')) {
    const uint64_t length = input.rfind('}') + 1;
    std::string whole(reinterpret_cast<const char*>(&length), sizeof(length));
    try_file("shard", whole.append(input), input.size());
    try_file("index.json", input, input.size());
  }
}

}  // namespace frit::fuzz
