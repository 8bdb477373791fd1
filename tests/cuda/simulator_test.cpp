/// The other tests prove little unless the simulator catches what a GPU would get wrong.

#include <bit>

#include "cuda/on_gpu.h"
#include "frit/frit.h"
#include "runtime/cuda/compiler.h"
#include "runtime/cuda/context.h"
#include "runtime/cuda/memory.h"

namespace frit::test {
namespace {

namespace cuda = runtime::cuda;
namespace abi = cuda::abi;
using cuda::driver;

class Simulator : public OnGpu {
 protected:
  void SetUp() override {
    if (simulator == nullptr) {
      GTEST_SKIP() << "it tests the simulator, and this GPU is real";
    }
    simulator->forgives_faults = true;
  }
};

/// Damages the source that frit generates.
class Damage : public Simulator {
 protected:
  /// Evaluates with every `text` in the kernels replaced.
  std::function<void()> with(std::string text, std::string replacement, const Tensor& tensor) {
    return [=, this] {
      simulator->edit_source = [&](std::string& source) {
        for (size_t place = 0; (place = source.find(text, place)) != std::string::npos;
             place += replacement.size()) {
          source.replace(place, text.size(), replacement);
        }
      };
      eval(tensor);
      synchronize();
    };
  }
};

TEST_F(Damage, AMissingBarrierIsARace) {
  const Tensor x = random_input({96, 64});
  for (const Tensor& y : {sum(x), transpose(x) + random_input({64, 96}), sort(x),
                          cumsum(flatten(x), 0), matmul(x, random_input({64, 40}))}) {
    EXPECT_THAT(with("__syncthreads();", "", y), ThrowsError("a barrier is missing")) << y.shape();
  }
}

TEST_F(Damage, AMissingGuardGoesOutOfBounds) {
  EXPECT_THAT(with("if (", "if (true || ", random_input({1001}) + 1), ThrowsError("out of bounds"));
}

TEST_F(Damage, AVectorAtAnOddPlaceIsMisaligned) {
  EXPECT_THAT(with("uint4*)(", "uint4*)(1 + ", random_input({4096}) + 1),
              ThrowsError("misaligned"));
}

/// Calls the driver itself, with kernels of a few statements.
class Driver : public Simulator {
 protected:
  static constexpr int kThreads = 64;

  struct Sizes {
    unsigned blocks = 2;
    unsigned threads = kThreads;
    unsigned shared_bytes = kThreads * sizeof(int);
  };

  void SetUp() override {
    Simulator::SetUp();
    if (!IsSkipped()) {
      current.emplace(cuda::context_of(0));
      memory = cuda::allocate(sizeof(Numbers), 0, nullptr);
      address = std::bit_cast<abi::Address>(memory.get());
      cuda::check(driver().fill(address, 0, sizeof(Numbers), nullptr), "fill");
    }
  }

  static abi::Handle load(const std::string& body) {
    const std::string source =
        "extern \"C\" __global__ void __launch_bounds__(128) kernel(int* out) {"
        "extern __shared__ uint4 shared_memory[]; int* shared = (int*)shared_memory;"
        "int t = threadIdx.x;" +
        body + "}";
    abi::Handle module = nullptr;
    abi::Handle function = nullptr;
    cuda::check(driver().load_module(&module, cuda::compile_to_image(source, 90).data()), "load");
    cuda::check(driver().find_function(&function, module, "kernel"), "load");
    return function;
  }

  void launch(abi::Handle function, const Sizes& sizes, abi::Handle stream = nullptr) {
    void* parameter = &address;
    cuda::check(driver().launch(function, sizes.blocks, 1, 1, sizes.threads, 1, 1,
                                sizes.shared_bytes, stream, &parameter, nullptr),
                "launch");
  }

  using Numbers = std::array<int, kThreads>;
  Numbers run(abi::Handle function) {
    launch(function, {});
    Numbers numbers{};
    cuda::copy_bytes(numbers.data(), Device::cpu(), memory.get(), Device::cuda(), sizeof(numbers),
                     nullptr);
    return numbers;
  }

  std::optional<cuda::CurrentContext> current;
  std::shared_ptr<void> memory;
  abi::Address address = 0;
};

TEST_F(Driver, ThreadsMeetAtBarriersAndShuffles) {
  const Numbers numbers = run(load(
      "shared[t] = t; __syncthreads(); int x = shared[63 - t]; __syncthreads(); shared[0] = 100;"
      "atomicAdd(out + t, __shfl_sync(0xffffffff, x, t + 1) + shared[0]);"));
  EXPECT_EQ(numbers[0], 2 * 162);
  EXPECT_EQ(numbers[31], 2 * 163);
  EXPECT_EQ(numbers[63], 2 * 131);
}

TEST_F(Driver, NamesWhatAKernelDoesWrong) {
  const std::vector<std::pair<std::string, std::string>> rows{
      {"out[t + 1] = 0;", "stores 4 bytes out of bounds, at 256 in 256 bytes of global"},
      {"out[t] = shared[t - 1];", "loads 4 bytes out of bounds, at -4 in 256 bytes of shared"},
      {"atomicAdd(out + 64, 1);", "updates 4 bytes out of bounds"},
      {"uint2 pair = *(uint2*)(out + 1);", "loads 8 bytes at a misaligned address"},
      {"shared[0] = t;", "a barrier is missing"},
      {"shared[t] = t; out[t] = __shfl_sync(0xffffffff, t, 0) + shared[t ^ 1];",
       "a barrier is missing"},
      {"int x = shared[63 - t]; shared[t] = t;", "a barrier is missing"},
      {"if (t < 32) __syncthreads();", "32 threads wait at a barrier or a shuffle"},
      {"if (t < 32) __syncthreads(); else __syncthreads();", "different barriers"},
      {"if (t != 5) __shfl_sync(0xffffffff, t, 0);", "31 threads wait at a barrier or a shuffle"},
      {"t % 2 ? __shfl_sync(0xffffffff, t, 0) : __shfl_sync(0xffffffff, t, 1);",
       "different shuffles"},
      {"out[t] = t * 40000000;", "overflows a signed integer"},
      {"out[t] = 1 / t;", "divides by zero"},
      {"out[t] = 1u << t;", "shifts by more bits"},
      {"no_such_function();", "no_such_function"},
  };
  for (const auto& [body, text] : rows) {
    EXPECT_THAT([&] { run(load(body)); }, ThrowsError(text)) << body;
  }
}

TEST_F(Driver, TheOrderOfThreadsVariesAndPlainUpdatesGetLost) {
  const abi::Handle function =
      load("out[0] = t + 64 * blockIdx.x; const int x = out[1]; out[1] = x + 1;");
  const std::array runs{run(function), run(function), run(function)};
  EXPECT_TRUE(runs[0][0] != runs[1][0] && runs[1][0] != runs[2][0]);
  EXPECT_LT(runs[2][1], 3 * 2 * kThreads);
}

TEST_F(Driver, LaunchesHaveLimits) {
  const abi::Handle function = load("");
  EXPECT_THAT([&] { launch(function, {.blocks = 0}); }, ThrowsError("no blocks"));
  EXPECT_THAT([&] { launch(function, {.threads = 160}); }, ThrowsError("launch bounds"));
  EXPECT_THAT([&] { launch(function, {.shared_bytes = 49 << 10}); }, ThrowsError("opted into"));
  EXPECT_NE(driver().set_function_attribute(function, abi::kDynamicSharedBytes, 228 << 10), 0);
  EXPECT_EQ(driver().set_function_attribute(function, abi::kDynamicSharedBytes, 49 << 10), 0);
  launch(function, {.shared_bytes = 49 << 10});
  {
    const cuda::CurrentContext other(cuda::context_of(1));
    EXPECT_THAT([&] { launch(function, {}); }, ThrowsError("another context's"));
  }
  driver().set_current_context(nullptr);
  EXPECT_THAT([&] { launch(function, {}); }, ThrowsError("no context is current"));
}

TEST_F(Driver, EachSideIsBlindToTheOthersMemory) {
  EXPECT_DEATH(*static_cast<volatile int*>(memory.get()) = 1, "");
  Numbers on_host{};
  address = std::bit_cast<abi::Address>(on_host.data());
  EXPECT_THAT([&] { run(load("out[t] = 1;")); }, ThrowsError("out of bounds"));
}

TEST_F(Driver, WorkWaitsUntilItIsNeeded) {
  int number = 1;
  cuda::check(driver().download(&number, address, sizeof(number), nullptr), "copy");
  EXPECT_EQ(number, 1);
  synchronize();
  EXPECT_EQ(number, 0);

  launch(load("out[t] = 1;"), {}, create_stream());
  memory = nullptr;
  cuda::check(driver().synchronize_stream(nullptr), "wait");
  EXPECT_THAT([] { synchronize(); }, ThrowsError("out of bounds"));
}

}  // namespace
}  // namespace frit::test
