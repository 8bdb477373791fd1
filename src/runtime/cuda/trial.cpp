#include "runtime/cuda/trial.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <random>

#include "graph/ir/dtype.h"
#include "graph/ir/shape.h"
#include "runtime/cuda/context.h"
#include "runtime/cuda/launch.h"
#include "runtime/cuda/memory.h"
#include "runtime/exec/run.h"

namespace frit::runtime::cuda {
namespace {

/// Inputs repeat after this prime number of elements, and outputs are sampled for as many.
constexpr int64_t kPeriod = 65521;
constexpr int kTimedRuns = 3;
constexpr double kTolerance = 0.05;

std::vector<double> sample_of(const ProgramOutput& output, const void* memory, Device device) {
  const int64_t size = size_of(output.dtype);
  const int64_t count = std::min<int64_t>(output.shape.numel(), kPeriod);
  std::vector<std::byte> bytes(count * size);
  std::vector<double> sample;
  for (const int64_t first : {int64_t{0}, output.shape.numel().value() - count}) {
    copy_bytes(bytes.data(), Device::cpu(), static_cast<const std::byte*>(memory) + first * size,
               device, count * size, nullptr);
    for (int64_t n = 0; n < count; ++n) {
      graph::Bits bits = 0;
      std::memcpy(&bits, &bytes[n * size], size);
      sample.push_back(graph::from_bits(bits, output.dtype).to<double>());
    }
  }
  return sample;
}

}  // namespace

Trial::Trial(const graph::Graph& graph, Device device, double noise)
    : device_(device), inputs_(graph.inputs.size()) {
  for (const graph::Instruction& input : graph.instructions) {
    if (input.op == graph::Op::Buffer) {
      const SymbolicStrides& strides = graph.inputs[input.attributes.bits].strides;
      const auto [begin, end] = graph::reach_of(input.shape, {strides.begin(), strides.end()});
      inputs_[input.attributes.bits] =
          static_cast<std::byte*>(make_input(input.dtype, end - begin, noise)) -
          begin * size_of(input.dtype);
    }
  }
  for (const graph::Output& output : graph.outputs) {
    const graph::Instruction& value = graph[output.instruction];
    memory_.push_back(
        allocate(value.shape.numel() * size_of(value.dtype), device.ordinal, nullptr));
    outputs_.push_back(memory_.back().get());
  }
}

void* Trial::make_input(DType dtype, int64_t elements, double noise) {
  const int64_t size = size_of(dtype);
  std::minstd_rand random(memory_.size() + 1);
  std::vector<std::byte> period(std::min(elements, kPeriod) * size);
  for (size_t byte = 0; byte < period.size(); byte += size) {
    const auto drawn = static_cast<int>(random() % 5);
    const double factor = 1 + noise * (static_cast<int>(random() % 3) - 1);
    // A wide integer may be an index.
    const graph::Bits bits = graph::to_bits(
        is_floating(dtype) ? Scalar((drawn - 2) / 4.0 * factor) : Scalar(size < 4 ? drawn : 0),
        dtype);
    std::memcpy(&period[byte], &bits, size);
  }
  auto* memory = static_cast<std::byte*>(
      memory_.emplace_back(allocate(elements * size, device_.ordinal, nullptr)).get());
  copy_bytes(memory, device_, period.data(), Device::cpu(), std::ssize(period), nullptr);
  for (int64_t filled = std::ssize(period); filled < elements * size; filled *= 2) {
    copy_bytes(memory + filled, device_, memory, device_,
               std::min(filled, elements * size - filled), nullptr);
  }
  return memory;
}

Trial::Result Trial::run(const Program& program) const {
  const CurrentContext current(context_of(device_.ordinal));
  // What a kernel fails to write must not be an earlier program's result.
  for (size_t n = 0; n < outputs_.size(); ++n) {
    const ProgramOutput& output = program.outputs[n];
    check(driver().fill(std::bit_cast<abi::Address>(outputs_[n]), 0xff,
                        output.shape.numel() * size_of(output.dtype), nullptr),
          "clear memory");
  }
  const auto run_once = [&](size_t /*run*/) {
    throw_first(runtime::run(program, inputs_, outputs_));
  };
  run_once(0);
  Result result{std::ranges::min(time_each(kTimedRuns, nullptr, run_once)), {}};
  for (size_t n = 0; n < outputs_.size(); ++n) {
    result.samples.push_back(sample_of(program.outputs[n], outputs_[n], device_));
  }
  return result;
}

double share_of_outliers(const Trial::Result& a, const Trial::Result& b) {
  double share = 0;
  for (size_t output = 0; output < a.samples.size(); ++output) {
    const std::vector<double>& xs = a.samples[output];
    const std::vector<double>& ys = b.samples[output];
    const auto count = static_cast<double>(xs.size());
    double typical = 0;
    for (const double x : xs) {
      typical += std::isfinite(x) ? std::abs(x) / count : 0;
    }
    double outliers = 0;
    for (size_t n = 0; n < xs.size(); ++n) {
      const double x = xs[n];
      const double y = ys[n];
      const bool is_close = std::isfinite(x)
                                ? std::abs(x - y) <= kTolerance * (std::abs(x) + typical)
                                : !std::isfinite(y);
      outliers += is_close ? 0 : 1;
    }
    share = std::max(share, outliers / count);
  }
  return share;
}

}  // namespace frit::runtime::cuda
