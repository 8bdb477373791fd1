/// NVRTC's entry points. They check the options and pass the source on, to be compiled when it
/// runs.

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "entry_points.h"
#include "machine.h"
#include "module.h"

using namespace frit::simulator;

namespace {

constexpr Status kInvalidInput = 3;

struct Program {
  std::string source;
  std::string log = {};
  std::string ptx = {};
  std::string cubin = {};
};

Status call(const Work& body) { return guarded(body) == Code::Success ? 0 : kInvalidInput; }

Status size_of(Handle program, std::string Program::* part, size_t* bytes) {
  return call([&] { *bytes = (Handles<Program>::get(program).*part).size() + 1; });
}

Status copy_of(Handle program, std::string Program::* part, char* target) {
  return call([&] {
    const std::string& text = Handles<Program>::get(program).*part;
    std::memcpy(target, text.c_str(), text.size() + 1);
  });
}

std::vector<int> architectures() {
  std::vector known{75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121};
  std::erase_if(known, [](int each) { return each > controls().newest_nvrtc_architecture; });
  return known;
}

Status compile(Program& program, std::span<const char* const> options) {
  constexpr std::string_view kArchitecture = "--gpu-architecture=";
  int capability = 0;
  bool is_virtual = false;
  bool contracts = true;
  bool reports = false;
  bool uses_cache = true;
  for (const std::string option : options) {
    if (option.starts_with(kArchitecture)) {
      capability = std::strtol(option.c_str() + option.find('_') + 1, nullptr, 10);
      is_virtual = option.find("=compute_") != std::string::npos;
    } else if (option == "--fmad=false") {
      contracts = false;
    } else if (option == "--ptxas-options=-v") {
      reports = true;
    } else if (option == "--no-cache") {
      uses_cache = false;
    } else if (option != "--std=c++17") {
      program.log = "the option " + option + " is not simulated";
      return kInvalidOption;
    }
  }
  if (std::ranges::count(architectures(), capability) == 0 || contracts) {
    program.log = "the simulator needs --fmad=false, and an architecture that it lists";
    return kInvalidOption;
  }
  // Any source may be in the driver's cache already, and the assembler then does not run.
  program.log = reports && !uses_cache ? "The simulator counts no registers." : "";
  program.ptx =
      is_virtual ? ptx_of(capability, program.source) : "// The simulator makes no PTX.\n";
  program.cubin = is_virtual ? "" : cubin_of(capability, program.source);
  return 0;
}

}  // namespace

Status nvrtcVersion(int* major, int* minor) {
  *major = 13;
  *minor = 0;
  return 0;
}

Status nvrtcGetNumSupportedArchs(int* count) {
  *count = architectures().size();
  return 0;
}

Status nvrtcGetSupportedArchs(int* list) {
  std::ranges::copy(architectures(), list);
  return 0;
}

const char* nvrtcGetErrorString(Status status) {
  return status == kInvalidOption ? "NVRTC_ERROR_INVALID_OPTION"
                                  : with_last_fault("NVRTC_ERROR_INVALID_INPUT");
}

Status nvrtcCreateProgram(Handle* program, const char* source, const char* /*name*/, int headers,
                          const char* const* /*texts*/, const char* const* /*names*/) {
  return call([&] {
    require(headers == 0, Code::InvalidValue, "headers are not simulated");
    *program = Handles<Program>::add({source});
  });
}

Status nvrtcDestroyProgram(Handle* program) {
  return call([&] { Handles<Program>::remove(std::exchange(*program, nullptr)); });
}

Status nvrtcCompileProgram(Handle program, int count, const char* const* options) {
  Status status = kInvalidInput;
  call([&] { status = compile(Handles<Program>::get(program), {options, options + count}); });
  return status;
}

Status nvrtcGetProgramLogSize(Handle program, size_t* bytes) {
  return size_of(program, &Program::log, bytes);
}

Status nvrtcGetProgramLog(Handle program, char* log) {
  return copy_of(program, &Program::log, log);
}

Status nvrtcGetPTXSize(Handle program, size_t* bytes) {
  return size_of(program, &Program::ptx, bytes);
}

Status nvrtcGetPTX(Handle program, char* ptx) { return copy_of(program, &Program::ptx, ptx); }

Status nvrtcGetCUBINSize(Handle program, size_t* bytes) {
  return size_of(program, &Program::cubin, bytes);
}

Status nvrtcGetCUBIN(Handle program, char* cubin) {
  return copy_of(program, &Program::cubin, cubin);
}
