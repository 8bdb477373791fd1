/// `frit_nvrtc 90 a.cu b.cu` compiles sources as frit would, and prints for each its PTX, or
/// "error: " and the reason, followed by a zero byte. For a kernel on the tensor cores it also
/// writes the machine code, as to a.cu.90.cubin.

#include <cstdio>
#include <exception>
#include <fstream>
#include <span>
#include <sstream>
#include <string>

#include "runtime/cuda/compiler.h"

namespace {

std::string ptx_or_error(const char* path, const char* architecture) {
  try {
    std::ifstream file(path);
    file.exceptions(std::ios::failbit);
    std::ostringstream source;
    source << file.rdbuf();
    if (source.view().find(" MMA(\"") != std::string_view::npos) {
      std::ofstream(std::string(path) + '.' + architecture + ".cubin", std::ios::binary)
          << frit::runtime::cuda::compile_to_image(source.str(), std::stoi(architecture));
    }
    return frit::runtime::cuda::compile_to_ptx(source.str(), std::stoi(architecture));
  } catch (const std::exception& error) {
    return std::string("error: ") + error.what();
  }
}

}  // namespace

int main(int count, char** arguments) {
  if (count < 3) {
    std::fputs("usage: frit_nvrtc ARCHITECTURE FILE...\n", stderr);
    return 2;
  }
  for (const char* path : std::span(arguments, count).subspan(2)) {
    const std::string result = ptx_or_error(path, arguments[1]);
    std::fwrite(result.c_str(), 1, result.size() + 1, stdout);
  }
}
