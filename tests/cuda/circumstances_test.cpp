// Programs in CUDA graphs, and on GPUs and libraries that lack something.

#include <iostream>
#include <optional>

#include <frit/frit.h>

#include "cuda/on_gpu.h"
#include "runtime/cuda/context.h"

namespace frit::test {
namespace {

using runtime::cuda::driver;
using testing::HasSubstr;
using Refusal = simulator::Controls::Refusal;

constexpr Device kGpu = Device::cuda();

void* address_of(const Tensor& tensor) { return const_cast<void*>(tensor.raw_data()); }

/// Looks up rows of a table that the program holds, in memory that stays where it is.
class Lookup {
 public:
  Lookup() {
    const runtime::cuda::CurrentContext current(context_);
    stream_ = create_stream();
    driver().current_context(&handle_);
  }

  /// All of the program's life lies within the capture.
  void capture() {
    synchronize(kGpu);
    driver().set_current_context(handle_);
    replay_ = capture_graph(stream_, [&] {
      make_program().run(std::array{address_of(indices_)}, std::array{address_of(result_)},
                         {.stream = stream_});
    });
    release_cached_memory();
  }

  /// The driver's status once it has run.
  int replay(const std::vector<int64_t>& indices) {
    driver().upload(reinterpret_cast<uintptr_t>(address_of(indices_)), indices.data(), 16);
    synchronize(kGpu);
    replay_();
    return driver().synchronize_stream(stream_);
  }

  const Tensor& result() const { return result_; }

  static Program make_program() {
    const Tensor indices = placeholder({2}, DType::Int64, kGpu);
    const Tensor table = tensor<float>({1, 2, 3}).to(kGpu);
    return Program({.inputs = {{indices}}, .outputs = {{contiguous(take(table, indices)) * 10}}});
  }

 private:
  const runtime::cuda::Context& context_ = runtime::cuda::context_of(0);
  void* handle_ = nullptr;
  void* stream_ = nullptr;
  Tensor indices_ = tensor<int64_t>({0, 0});
  Tensor result_ = tensor<float>({0, 0});
  std::function<void()> replay_;
};

/// Runs `work` in a new process, which has opened no GPU yet.
void expect_printed(const std::function<void()>& work, const std::string& pattern) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT((work(), std::exit(0)), testing::ExitedWithCode(0), pattern);
}

using Graphs = OnGpu;

TEST_F(Graphs, AProgramWithIndicesIsCapturedAndItsGraphOutlivesIt) {
  Lookup lookup;
  lookup.capture();
  EXPECT_EQ(lookup.replay({2, 0}), 0);
  EXPECT_THAT(lookup.result(), HasValues({30, 10}));
  EXPECT_EQ(lookup.replay({1, 1}), 0);
  EXPECT_THAT(lookup.result(), HasValues({20, 20}));
}

TEST_F(Graphs, ABadIndexInAReplayIsAnAssertionOnTheGpu) {
  const auto work = [] {
    Lookup lookup;
    lookup.capture();
    const char* name = nullptr;
    driver().error_name(lookup.replay({1, 1 << 30}), &name);
    std::cerr << name;
  };
  expect_printed(work, "CUDA_ERROR_ASSERT");
}

TEST_F(Graphs, AnotherProgramMayDieDuringACapture) {
  const Tensor index = tensor<int64_t>({0, 0});
  const Tensor result = tensor<float>({0, 0});
  std::optional program = Lookup::make_program();
  program->run(std::array{address_of(index)}, std::array{address_of(result)});
  const runtime::cuda::CurrentContext current(runtime::cuda::context_of(0));
  capture_graph(create_stream(), [&] { program.reset(); });
}

class Simulated : public OnGpu {
 protected:
  void SetUp() override {
    if (simulator == nullptr) {
      GTEST_SKIP() << "it changes the simulator";
    }
    OnGpu::SetUp();
  }
};

TEST_F(Simulated, AGpuWithoutPoolsRunsCapturesAndFreesItsMemory) {
  const auto work = [&] {
    simulator->has_pools = false;
    simulator->memory_bytes = 3 << 20;
    for (int pass = 0; pass < 8; ++pass) {
      eval(arange(1 << 17) + pass);
    }
    release_cached_memory();
    const int64_t left = simulator->allocated_bytes;
    Lookup lookup;
    lookup.capture();
    const int status = lookup.replay({2, 0});
    std::cerr << "left: " << left << " bytes, " << status << ", " << lookup.result();
  };
  expect_printed(work, "left: 0 bytes, 0, tensor..30., 10.");
}

TEST_F(Simulated, AGpuThatIsNewerThanNvrtcGetsPtx) {
  const auto work = [&] {
    setenv("FRIT_CACHE_DIR", "", 1);
    simulator->newest_nvrtc_architecture = 89;
    std::cerr << tensor({1, 2}) * 21;
  };
  expect_printed(work, "21, 42");
}

TEST_F(Simulated, AProductThatTheLibraryRefusesIsGenerated) {
  const auto layer = [](const Tensor& x, const Tensor& weight, const Tensor& bias) {
    return gelu(linear(x, weight, bias), "tanh");
  };
  const auto symbolic = compile(layer, {{0, 0, "rows"}});
  int rows = 260;
  for (const Refusal refusal : {Refusal::Heuristic, Refusal::Multiply}) {
    simulator->refusal = refusal;
    const int64_t before = simulator->library_products;
    const Tensor x = narrow(random_input({++rows, 129}), 1, 1, 128);
    const Tensor weight = random_input({128, 128});
    const Tensor bias = random_input({128});
    EXPECT_THAT(explain(layer(x, weight, bias)), HasSubstr("cuBLASLt"));
    const Tensor expected = layer(x, weight, bias);
    EXPECT_THAT(expected, MatchesReference());
    EXPECT_TRUE(allclose(symbolic(x, weight, bias), expected, 1e-4, 1e-4));
    const Tensor batch = random_input({2, 128, rows / 2 + 1}, DType::BFloat16);
    EXPECT_THAT(matmul(transpose(batch, 1, 2), batch), MatchesReference());
    EXPECT_EQ(simulator->library_products, before);
  }
}

TEST_F(Simulated, ADeterministicScatterAddsInOrder) {
  const Tensor values = random_input({500}) * exp(random_input({500}) * 5);
  const Tensor index = arange(500) % 3;
  eval(values, index);
  const auto add = [](const Tensor& at, const Tensor& x) {
    return index_add(zeros({3}), 0, at, x);
  };
  const auto compiled = compile(add);
  const auto uses_atomics = [&](const std::function<void()>& work) {
    launched_source.clear();
    work();
    return launched_source.find("atomicAdd") != std::string::npos;
  };
  const Tensor input = placeholder({500}, DType::Float32, kGpu);
  const Tensor result = tensor<float>({0, 0, 0});
  for (const bool wanted : {false, true, false}) {
    set_deterministic(wanted);
    EXPECT_NE(uses_atomics([&] { eval(add(index, values)); }), wanted);
    EXPECT_NE(uses_atomics([&] { compiled(index, values); }), wanted);
    const Program contrary(
        {.inputs = {{input}}, .outputs = {{add(index, input)}}, .is_deterministic = !wanted});
    const auto run = [&] {
      contrary.run(std::array{address_of(values)}, std::array{address_of(result)});
    };
    EXPECT_EQ(uses_atomics(run), wanted);
  }
  set_default_device(Device::cpu());
  EXPECT_THAT(result, IsIdenticalTo(add(index.to(Device::cpu()), values.to(Device::cpu()))));
}

}  // namespace
}  // namespace frit::test
