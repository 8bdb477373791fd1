#include "module.h"

#include <climits>
#include <cstdlib>
#include <cstring>

namespace frit::simulator {
namespace {

constexpr std::string_view kCubinStart = "simulated sm_";
constexpr std::string_view kPtxStart = "// simulated compute_";
constexpr size_t kMostParameterBytes = 4096;

/// The sources of queued launches. The first of them to run has them all compiled.
std::vector<std::string>& awaited_sources() {
  static auto& sources = *new std::vector<std::string>;
  return sources;
}

void check_limits(const Module& module, const Grid& grid) {
  require(grid.blocks >= 1 && grid.blocks <= INT_MAX, Code::InvalidValue,
          "a grid has no blocks or too many");
  require(
      grid.threads >= 1 &&
          std::cmp_less_equal(grid.threads, std::min(module.signature.most_threads, kMostThreads)),
      Code::InvalidValue, "a block has no threads, or more than the kernel's launch bounds");
  require(grid.shared_bytes <= module.most_shared_bytes, Code::InvalidValue,
          "a launch asks for more shared memory than the kernel has opted into");
}

/// A pointer that is not into the device's memory stays as it is, and faults if it is used.
void translate_pointers(Grid& grid, const Signature& signature, Device& device) {
  for (size_t i = 0; i < grid.arguments.size(); ++i) {
    const auto [data, allocation] = device.place_of(grid.arguments[i]);
    if (data != nullptr && signature.parameter_types[i].find('*') != std::string::npos) {
      grid.arguments[i] = reinterpret_cast<uintptr_t>(data);
      grid.memory.push_back(allocation);
    }
  }
}

}  // namespace

std::string cubin_of(int capability, const std::string& source) {
  return std::string(kCubinStart) + std::to_string(capability) + "\n" + source;
}

std::string ptx_of(int capability, const std::string& source) {
  return std::string(kPtxStart) + std::to_string(capability) + "\n" + source;
}

Module load_module(const char* image) {
  Device& device = current_device();
  device.begin_unsafe_call();
  const bool is_ptx = std::string_view(image).starts_with(kPtxStart);
  require(is_ptx || std::string_view(image).starts_with(kCubinStart), Code::InvalidImage,
          "the image is not from the simulator's NVRTC");
  char* end = nullptr;
  const int64_t built_for =
      std::strtol(image + (is_ptx ? kPtxStart : kCubinStart).size(), &end, 10);
  const int capability = device.model().capability;
  require((is_ptx || built_for / 10 == capability / 10) && built_for <= capability,
          Code::NoBinaryForGpu, "the image is for another architecture");

  const auto source = std::make_shared<const std::string>(end + 1);
  Module module{&device, source, signature_of(*source)};
  require(module.signature.parameter_types.size() * 8 <= kMostParameterBytes, Code::InvalidImage,
          "a kernel has more than 4 KB of parameters");
  const char* seed = std::getenv("FRIT_SIMULATOR_SEED");
  module.seed = std::hash<std::string>()(*source) + (seed ? std::strtoull(seed, nullptr, 10) : 0);
  return module;
}

void launch(Module& module, Grid grid, void** parameters, Stream& stream) {
  Device& device = *stream.device;
  require(module.device == &device, Code::InvalidHandle, "the kernel is another context's");
  check_limits(module, grid);
  grid.seed = module.seed++;
  grid.arguments.resize(module.signature.parameter_types.size());
  for (size_t i = 0; i < grid.arguments.size(); ++i) {
    std::memcpy(&grid.arguments[i], parameters[i], sizeof(uint64_t));
  }

  std::string source = *module.source;
  if (controls().edit_source) {
    controls().edit_source(source);
  }
  awaited_sources().push_back(source);
  const std::weak_ptr loaded = module.source;
  device.enqueue(stream, [=, &device, signature = module.signature] {
    require(!loaded.expired(), Code::LaunchFailed, "a kernel was unloaded before it ran");
    compile_together(std::exchange(awaited_sources(), {}));
    Grid now = grid;
    now.function = compiled(source);
    now.counts_bank_conflicts = controls().counts_bank_conflicts;
    translate_pointers(now, signature, device);
    controls().bank_conflicts += run_grid(now);
    device.microseconds += controls().microseconds_of ? controls().microseconds_of(source) : 10;
  });
}

}  // namespace frit::simulator
