// The runtime on a GPU: devices, memory, streams and errors.

#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <iostream>
#include <numeric>
#include <thread>

#include <frit/frit.h>

#include "cuda/on_gpu.h"
#include "runtime/cuda/compiler.h"
#include "runtime/cuda/context.h"

namespace frit::test {
namespace {

namespace fs = std::filesystem;
using Runtime = OnGpu;
using runtime::cuda::context_of;
using runtime::cuda::driver;

constexpr Device kCpu = Device::cpu();
constexpr Device kGpu = Device::cuda();

void* address_of(const Tensor& tensor) { return const_cast<void*>(tensor.raw_data()); }

Tensor whole_numbers(const Shape& shape) {
  return random_input(shape, DType::Float32, {.whole = true});
}

/// Runs `work` in a new process, whose settings and libraries are loaded anew.
void expect_printed(const std::function<void()>& work, const std::string& pattern) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT((work(), std::exit(0)), testing::ExitedWithCode(0), pattern);
}

TEST_F(Runtime, CopiesKeepTheValuesOfAnyLayout) {
  std::vector<int> values(600);
  std::iota(values.begin(), values.end(), 0);
  for (const Strides& strides : {Strides{3, 1}, {1, 2}, {-3, -1}, {0, 1}, {200, 7}}) {
    const Tensor host = from_blob(&values[5], {2, 3}, strides, DType::Int32, kCpu);
    const Tensor there = host.to(kGpu);
    EXPECT_EQ(there.to_vector<int>(), host.to_vector<int>());
    EXPECT_EQ(to_string(there), to_string(host));
    EXPECT_THAT(there.to(last_gpu()).to(kCpu), IsIdenticalTo(host));
  }
  const Tensor matrix = tensor(values, {20, 30});
  EXPECT_EQ(matrix.device(), kGpu);
  EXPECT_THAT(slice(select(matrix, 1, 2), 0, 0, 3).to(kCpu), HasValues({2, 32, 62}));
  EXPECT_THAT(slice(matrix, 0, 0, 0).to(kCpu).to(kGpu), HasValues({}));
}

TEST_F(Runtime, BorrowedMemoryIsReleasedOnceNothingCanReadIt) {
  const std::vector<int> values{1, 2};
  int64_t seen = 0;
  const auto compute = [&](void* /*unused*/) { seen = sum(tensor(values)).item<int64_t>(); };
  const Tensor copy = from_blob(values.data(), {2}, {1}, DType::Int32, kCpu, compute).to(kGpu);
  eval(copy);
  EXPECT_EQ(seen, 3);

  const auto overwrite = [&](void* address) {
    const runtime::cuda::CurrentContext current(context_of(0));
    void* stream = create_stream();
    driver().fill(reinterpret_cast<uintptr_t>(address), 0, sizeof(int), stream);
    driver().synchronize_stream(stream);
  };
  EXPECT_THAT(from_blob(copy.raw_data(), {2}, {1}, DType::Int32, kGpu, overwrite) + 1,
              HasValues({2, 3}));
  EXPECT_THAT(copy, HasValues({0, 2}));
}

TEST_F(Runtime, FilesAreSavedFromTheGpuAndLoadedOntoIt) {
  const std::string path = fs::temp_directory_path() / ("frit_gpu_" + std::to_string(getpid()));
  const Tensor x = transpose(tensor({{1, 2, 3}, {4, 5, 6}}));
  save_npy(path, x);
  const Tensor array = load_npy(path);
  save_safetensors(path, {{"x", x}});
  for (const Tensor& loaded : {array, load_safetensors(path).at("x")}) {
    EXPECT_EQ(loaded.device(), kGpu);
    EXPECT_THAT(loaded, HasValues({1, 4, 2, 5, 3, 6}));
  }
  fs::remove(path);
}

TEST_F(Runtime, ACompiledFunctionCreatesOnTheDefaultDeviceOfEachCall) {
  const auto create = compile([](const Tensor& scale) { return arange(3) * scale; });
  const Tensor two = tensor(2);
  EXPECT_EQ(create(two).device(), kGpu);
  set_default_device(kCpu);
  EXPECT_EQ(create(two).device(), kCpu);
}

TEST_F(Runtime, AnOptimizerRefusesAnotherDeviceBeforeItSteps) {
  std::vector<Tensor> parameters{ones({3})};
  const std::vector<Tensor> gradients{ones({3}, DType::Float32, kCpu)};
  AdamW optimizer(parameters);
  EXPECT_THAT([&] { optimizer.step(parameters, gradients); }, ThrowsError("gradient 0 is on cpu"));
  EXPECT_THAT(optimizer.state().at("step"), HasValues({0}));
}

TEST_F(Runtime, GeneratedValuesAndScalarsJoinTheKernelThatUsesThem) {
  const Tensor x = tensor({10, 20, 30});
  set_default_device(kCpu);
  const Tensor y = x + arange(3) * tensor(int8_t{-2}) + ones({3}, DType::Int64, kGpu);
  EXPECT_EQ(kernels_launched_by([&] { eval(y); }), 1);
  EXPECT_EQ(y.device(), kGpu);
  EXPECT_THAT(y, HasValues({11, 19, 27}));
  EXPECT_THAT(x + sum(tensor({1, 2})), HasValues({13, 23, 33}));

  const Tensor range = arange(3);
  const Tensor used_before = x + range;
  eval(range);
  EXPECT_THAT(used_before, HasValues({10, 21, 32}));

  for (const int value : {1, 2, 3}) {  // a constant that changes becomes an argument
    EXPECT_THAT(full({}, value, DType::Int32, kGpu), HasValues({1.0 * value}));
  }

  manual_seed(3);
  const Tensor drawn_on_cpu = rand({5});
  manual_seed(3);
  EXPECT_THAT(rand({5}, DType::Float32, kGpu), IsIdenticalTo(drawn_on_cpu));
}

TEST_F(Runtime, OneEvaluationMayCrossDevicesAndLeavesTheCallersContext) {
  void* before = nullptr;
  void* after = nullptr;
  const Tensor x = tensor({1, 2});
  driver().current_context(&before);
  const Tensor far = (x + 1).to(last_gpu()) * 2;
  const Tensor host = far.to(kCpu) + 1;
  const Tensor back = host.to(kGpu) + x;
  eval(back, host, far);
  driver().current_context(&after);
  EXPECT_EQ(after, before);
  EXPECT_THAT(far, HasValues({4, 6}));
  EXPECT_THAT(back, HasValues({6, 9}));
  EXPECT_THAT([&] { eval(x.to(Device::cuda(cuda_device_count()))); }, ThrowsError("there is no"));
}

TEST_F(Runtime, RunningOutOfMemoryCanBeSurvivedAndNothingLeaks) {
  const Tensor x = tensor({1.0F, 2.0F});
  const int64_t before = simulator == nullptr ? 0 : simulator->allocated_bytes;
  EXPECT_THAT([&] { eval(expand(x, {int64_t{1} << 40, 2}) + 1); }, ThrowsError("out of memory"));
  EXPECT_THAT(x + 1, HasValues({2, 3}));
  release_cached_memory();
  if (simulator != nullptr) {
    EXPECT_EQ(simulator->allocated_bytes, before);
  }
}

TEST_F(Runtime, ABadIndexSpoilsOnlyItsOwnResult) {
  const Tensor x = tensor({1.0F, 2.0F});
  const Tensor bad = index_select(x, 0, tensor({1, 7}));
  const Tensor good = x * 3;
  EXPECT_THAT([&] { eval(bad, good); },
              ThrowsIndexError("index 7 is out of range for an axis of size 2"));
  EXPECT_THAT(good, HasValues({3, 6}));
  EXPECT_THAT([&] { eval(bad.to(kCpu)); }, ThrowsIndexError("index 7"));
  EXPECT_THAT(index_select(x, 0, tensor({1, 0})), HasValues({2, 1}));
}

TEST_F(Runtime, AnUnalignedPointerCostsOneMoreCompile) {
  const Tensor memory = whole_numbers({1100});
  const auto check_from = [&](int64_t start) {
    return kernels_compiled_by(
        [&] { EXPECT_THAT(narrow(memory, 0, start, 1028) * 17 - 3, MatchesReference()); });
  };
  EXPECT_EQ(check_from(0), 1);
  EXPECT_EQ(check_from(4), 0);
  EXPECT_EQ(check_from(1), 1);
  EXPECT_EQ(check_from(2), 0);

  const Tensor bytes = tensor<uint8_t>({9, 1, 2, 0, 0});
  EXPECT_THAT(bitcast(narrow(bytes, 0, 1, 4), DType::Int32) + 1, HasValues({514}));
  EXPECT_THAT([&] { from_blob(bytes.data<uint8_t>() + 1, {1}, {1}, DType::Int32, kGpu); },
              ThrowsError("aligned"));
}

TEST_F(Runtime, TheLibraryTakesEachLayoutAndAlignment) {
  const Tensor memory = whole_numbers({256 * 192 + 1});
  const Tensor bias = whole_numbers({129});
  for (const int start : {0, 1}) {
    const Tensor left = reshape(narrow(memory, 0, start, 256 * 192), {256, 192});
    const Tensor right = narrow(left, 0, 64, 128);
    const std::vector<Tensor> products{
        linear(left, right, narrow(bias, 0, start, 128)),
        matmul(transpose(left), narrow(left, 1, 8, 100)),
        matmul(transpose(narrow(left, 0, 0, 192)), transpose(right))};
    const int64_t before = simulator == nullptr ? 0 : simulator->library_products;
    for (const Tensor& product : products) {
      EXPECT_THAT(product, MatchesReference());
    }
    if (simulator != nullptr) {
      EXPECT_EQ(simulator->library_products - before, 3);
    }
  }
}

TEST_F(Runtime, ThreadsShareKernelsAndCopies) {
  const Tensor shared = tensor({1, 2, 3}).to(kCpu).to(kGpu);
  std::vector<std::vector<int>> results(4);
  std::vector<std::jthread> threads;
  threads.reserve(results.size());
  for (int index = 0; index < 4; ++index) {
    threads.emplace_back(
        [&, index] { results[index] = (shared * tensor(index)).to_vector<int>(); });
  }
  threads.clear();
  for (int index = 0; index < 4; ++index) {
    EXPECT_EQ(results[index], (std::vector{index, 2 * index, 3 * index}));
  }
}

TEST_F(Runtime, ACompiledFunctionFollowsItsArgumentsDevice) {
  const auto step = compile([](const Tensor& cache, const Tensor& position) {
    return std::pair(slice_update(cache, ones({1}), 0, position), rand_like(cache));
  });
  for (const Device device : {kGpu, kCpu, last_gpu()}) {
    Tensor cache = zeros({3}, DType::Float32, device);
    const void* memory = cache.raw_data();
    auto [once, first_draw] = step(std::move(cache), tensor(int64_t{0}));
    const auto [twice, second_draw] = step(std::move(once), tensor(int64_t{2}));
    EXPECT_EQ(twice.device(), device);
    EXPECT_EQ(twice.raw_data(), memory);
    EXPECT_THAT(twice, HasValues({1, 0, 1}));
    EXPECT_NE(values_of(first_draw), values_of(second_draw));
  }
}

TEST_F(Runtime, ADynamicAxisTakesEachSize) {
  const auto total = compile([](const Tensor& x) { return sum(x * x.size(0)); }, {{0, 0, "S"}});
  EXPECT_THAT(total(tensor({1, 2, 3})), HasValues({18}));
  const double compiling = stats().compile_seconds;
  EXPECT_THAT(total(tensor({4, 6})), HasValues({20}));
  EXPECT_THAT(total(tensor({7})), HasValues({7}));
  EXPECT_THAT(total(tensor(std::vector(50001, 1))), HasValues({50001.0 * 50001}));
  EXPECT_EQ(stats().compile_seconds, compiling);
}

/// Lends one tensor's memory after another, and keeps them all.
struct Lender : Allocator {
  void* allocate(size_t bytes) override {
    ++on_loan;
    Tensor memory = zeros({bytes}, DType::UInt8);
    void* address = address_of(memory);
    synchronize();
    lent.push_back(std::move(memory));
    return address;
  }
  void deallocate(void* /*memory*/, size_t /*bytes*/) noexcept override { --on_loan; }

  std::vector<Tensor> lent;
  int on_loan = 0;
};

TEST_F(Runtime, AProgramRunsOnTheCallersStreamWithTheCallersMemory) {
  const Tensor target = placeholder({3}, DType::Float32, kGpu);
  const Tensor source = placeholder({3}, DType::Float32, kGpu);
  const Tensor scale = placeholder({});
  const Program program({.inputs = {{target}, {source}, {scale}},
                         .outputs = {{contiguous(source + tensor({100.0F, 200.0F, 300.0F})) + 1}},
                         .stores = {{target, flip(source, 0) * scale}}});
  EXPECT_EQ(program.device(), kGpu);
  const runtime::cuda::CurrentContext current(context_of(0));
  void* stream = create_stream();
  Lender lender;
  for (Allocator* allocator : std::array<Allocator*, 2>{nullptr, &lender}) {
    const Tensor state = tensor<float>({1, 2, 3});
    const Tensor result = tensor<float>({0, 0, 0});
    synchronize();
    float factor = 2;
    program.run(std::array<void*, 3>{address_of(state), address_of(state), &factor},
                std::array{address_of(result)}, {.allocator = allocator, .stream = stream});
    factor = 0;
    driver().synchronize_stream(stream);
    EXPECT_THAT(state, HasValues({6, 4, 2}));
    EXPECT_THAT(result, HasValues({102, 203, 304}));
  }
  EXPECT_EQ(lender.lent.size(), 2);  // the arena, and a copy of the input that is overwritten
  EXPECT_EQ(lender.on_loan, 0);
  const ProgramSpec to_scalar{.inputs = {{source}, {scale}}, .stores = {{scale, sum(source)}}};
  EXPECT_THAT([&] { Program{to_scalar}; }, ThrowsError("cannot store to input 1"));
}

TEST_F(Runtime, ALenderGivesEachOutputWhenItsKernelIsNext) {
  static constexpr int64_t kSize = 1 << 18;
  struct Late : frit::Lender {
    void* lend_output(size_t /*output*/) override {
      events += 'o';
      eval(outputs.emplace_back(contiguous(zeros({kSize}))));
      return address_of(outputs.back());
    }
    void take_back_input(size_t /*input*/) override { events += 'i'; }

    std::vector<Tensor> outputs;
    std::string events;
  } late;
  const Tensor a = placeholder({kSize}, DType::Float32, kGpu);
  const Tensor b = placeholder({kSize}, DType::Float32, kGpu);
  const Program program({.inputs = {{a}, {b}}, .outputs = {{a + 1}, {b + max(a + 1)}}});
  const Tensor x = contiguous(ones({kSize}));
  eval(x);
  program.run(std::array{address_of(x), address_of(x)}, {}, {.lender = &late});
  EXPECT_EQ(late.events, "oioi");
  EXPECT_THAT(mean(late.outputs.at(1)), HasValues({3}));
}

TEST_F(Runtime, AForkedChildIsToldWhyItHasNoGpu) {
  Tensor x = tensor({1, 2});
  const pid_t child = fork();
  if (child == 0) {
    const bool is_told = ThrowsError("forked child").Matches([&] { eval(x + 1); });
    x = Tensor();
    _exit(is_told ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_THAT(x + 1, HasValues({2, 3}));
}

TEST_F(Runtime, ThePtxOfAKernelThatWasCompiledBeforeStillHasItsReport) {
  const std::string source = "extern \"C\" __global__ void kernel(int* out) { *out = 1; }";
  for (int time = 0; time < 2; ++time) {
    EXPECT_THAT(runtime::cuda::compile_to_ptx(source, 90), testing::HasSubstr("registers"));
  }
}

TEST(RuntimeSettings, KernelsAreTimedAndATensorMayOutliveMain) {
  const auto work = [] {
    setenv("FRIT_DEBUG", "time", 1);
    static const Tensor kept = tanh(ones({8}, DType::Float32, kGpu) + arange(8));
    eval(kept);
  };
  expect_printed(work, "time: .* GB/s .* [0-9]+ blocks +[a-z_]*tanh");
}

TEST(RuntimeSettings, ProductsAreGeneratedWhereTheLibraryIsMissing) {
  const char* simulated = std::getenv("FRIT_CUDA_PATH");
  if (simulated == nullptr) {
    GTEST_SKIP() << "it takes its libraries from FRIT_CUDA_PATH";
  }
  const auto work = [&] {
    const fs::path folder = fs::temp_directory_path() / ("frit_cuda_" + std::to_string(getpid()));
    fs::create_directory(folder);
    for (const char* name : {"libcuda.so.1", "libnvrtc.so.13"}) {
      fs::create_symlink(fs::absolute(simulated) / name, folder / name);
    }
    setenv("FRIT_CUDA_PATH", folder.c_str(), 1);
    setenv("FRIT_DEBUG", "cache", 1);
    const Tensor x = ones({32, 4096}, DType::Float32, kGpu);
    eval(x);
    std::cerr << matmul(x, transpose(x))[31][0];
    fs::remove_all(folder);
  };
  expect_printed(work, "cannot load cuBLASLt, libcublasLt.*tensor.4096");
}

}  // namespace
}  // namespace frit::test
