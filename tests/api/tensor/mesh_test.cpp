#include <unistd.h>

#include <filesystem>

#include "frit/frit.h"
#include "support/support.h"

namespace frit::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

/// Of the default kind, so that the simulator runs these too. It has two GPUs.
Mesh mesh_of(int count) {
  std::vector<Device> devices(default_device().kind == DeviceKind::Cuda ? 2 : count);
  std::ranges::generate(devices, [n = 0]() mutable { return Device{default_device().kind, n++}; });
  return Mesh(devices);
}

Tensor drawn(const Shape& shape) {
  Tensor x = randn(shape);
  eval(x);
  return x;
}

Tensor evaluated(Tensor x) {
  eval(x);
  return x;
}

Tensor gathered(const Tensor& x) { return x.to(default_device()); }

int64_t collectives_of(const std::function<void()>& work) {
  const int64_t before = stats().collectives;
  work();
  return stats().collectives - before;
}

std::vector<int64_t> extents_of(const Tensor& x, const Mesh& mesh, int axis) {
  std::vector<int64_t> extents(mesh.size());
  std::ranges::generate(extents, [&, n = 0]() mutable { return shard_of(x, n++).size(axis); });
  return extents;
}

TEST(Mesh, AnMlpSplitByColumnsAndThenByRowsHasExactlyOneAllReduce) {
  const Mesh mesh = mesh_of(3);
  const Tensor x = drawn({8, 32});
  const std::vector<Tensor> weights{drawn({32, 100}), drawn({100}), drawn({100, 32}), drawn({32})};
  const auto mlp = [](const Tensor& input, const std::vector<Tensor>& w) {
    return matmul(gelu(matmul(input, w[0]) + w[1]), w[2]) + w[3];
  };
  const Tensor y =
      mlp(replicate(x, mesh), {shard(weights[0], mesh, 1), shard(weights[1], mesh, 0),
                               shard(weights[2], mesh, 0), replicate(weights[3], mesh)});
  EXPECT_THAT(explain(y), HasSubstr("all-reduce of float32[8, 32], 1024 bytes"));
  const int64_t bytes_before = stats().collective_bytes;
  EXPECT_EQ(collectives_of([&] { eval(y); }), 1);
  EXPECT_EQ(stats().collective_bytes - bytes_before, 1024);
  EXPECT_EQ(split_axis(y), std::nullopt);
  EXPECT_THAT(gathered(y), IsCloseTo(mlp(x, weights), 1e-4));
}

TEST(Mesh, EachChangeOfShardingIsOneCollective) {
  const Mesh mesh = mesh_of(3);
  const Tensor x = drawn({7, 5});
  const Tensor rows = evaluated(shard(x, mesh, 0));
  for (const auto& [name, result, expected] : std::vector<std::tuple<std::string, Tensor, Tensor>>{
           {"all-gather", replicate(rows, mesh), x},
           {"all-to-all", shard(rows, mesh, 1), x},
           {"all-to-all", shard(rows, mesh, 0, 4), x},
           {"all-reduce", sum(rows, 0), sum(x, 0)},
           {"all-reduce", sum(rows, 0) + sum(rows * rows, 0), sum(x + x * x, 0)},
           {"all-gather", max(rows, 0), max(x, 0)},
           {"reduce-scatter", shard(sum(rows, 0), mesh, 0), sum(x, 0)}}) {
    EXPECT_THAT(explain(result), HasSubstr(name));
    EXPECT_EQ(collectives_of([&result = result] { eval(result); }), 1) << name;
    EXPECT_THAT(gathered(result), IsCloseTo(expected, 1e-5)) << name;
  }
}

TEST(Mesh, ATableThatIsSplitByRowsStaysWhereItIs) {
  const Mesh mesh = mesh_of(3);
  const Tensor table = drawn({100, 4});
  const Tensor split = shard(table, mesh, 0);
  const Tensor rows = split[replicate(tensor({99, 0, -50}), mesh)];
  EXPECT_THAT(explain(rows), HasSubstr("all-reduce of float32[3, 4]"));
  EXPECT_THAT(gathered(rows), IsIdenticalTo(table[tensor({99, 0, -50})]));

  const Tensor unrelated = split * 2;
  const Tensor beyond = split[replicate(tensor({100}), mesh)];
  EXPECT_THAT([&] { eval(unrelated, beyond); }, ThrowsIndexError("index 100"));
  EXPECT_THAT(gathered(unrelated), IsIdenticalTo(table * 2));
}

TEST(Mesh, ShardsMayBeUnevenOrEmpty) {
  const Mesh mesh({Device::cpu(0), Device::cpu(1), Device::cpu(2), Device::cpu(3)});
  const Tensor x = drawn({2, 10});
  EXPECT_THAT(extents_of(shard(x, mesh, 1), mesh, 1), ElementsAre(2, 3, 2, 3));
  EXPECT_THAT(extents_of(shard(x, mesh, 1, 4), mesh, 1), ElementsAre(0, 4, 0, 6));
  EXPECT_THAT(extents_of(shard(x, mesh, 0), mesh, 0), ElementsAre(0, 1, 0, 1));
  EXPECT_THAT(gathered(softmax(shard(x, mesh, 0), 0)), IsCloseTo(softmax(x, 0), 1e-6));
}

TEST(Mesh, JoiningViewingAndSelectingShardsCopiesNothing) {
  const Mesh mesh = mesh_of(2);
  const Device second{default_device().kind, 1};
  const std::vector<Tensor> parts{drawn({2, 6}), evaluated(drawn({3, 6}).to(second))};
  const Tensor x = from_shards(parts, mesh, 0);
  EXPECT_THAT(x, HasShape({5, 6}));
  for (const Tensor& view :
       {x, transpose(x), reshape(x, {5, 2, 3}), flatten(x), narrow(x, 1, 0, 2),
        bitcast(x, DType::Int32), bitcast(x, DType::UInt8), narrow(x, 0, 1, 3)}) {
    EXPECT_TRUE(view.is_evaluated());
    EXPECT_EQ(shard_of(view, 1).device(), second);
    EXPECT_EQ(shard_of(view, 1).raw_data(), parts[1].raw_data());
  }
  EXPECT_EQ(split_axis(transpose(x)), 1);
  EXPECT_THAT(gathered(bitcast(x, DType::Int16)),
              IsIdenticalTo(bitcast(concat({parts[0], gathered(parts[1])}, 0), DType::Int16)));
}

TEST(Mesh, EqualShardsCompileOnceAndRandomNumbersIgnoreTheMesh) {
  if (default_device() != Device::cpu()) {
    GTEST_SKIP() << "the simulator's GPUs are of two kinds";
  }
  const Tensor x = drawn({12, 53});
  const auto noisy = [](const Tensor& input) {
    manual_seed(7);
    return evaluated(dropout(sinh(input), 0.25));
  };
  const Tensor split = evaluated(shard(x, mesh_of(4), 0));
  Tensor y;
  EXPECT_EQ(kernels_compiled_by([&] { y = noisy(split); }), 1);
  EXPECT_EQ(split_axis(y), 0);
  EXPECT_THAT(gathered(y), IsIdenticalTo(noisy(x)));
}

TEST(Mesh, TrainsAsOneDeviceDoesWithTheWeightsWholeOrSplit) {
  const Mesh mesh = mesh_of(3);
  const Tensor tokens = evaluated(randint(0, 11, {7}));
  const std::vector<Tensor> start{drawn({11, 6}), drawn({11, 6})};
  const auto train = [](std::vector<Tensor> weights, const Tensor& batch) {
    const auto step = compile(grad([](const std::vector<Tensor>& w, const Tensor& ids) {
      return cross_entropy(linear(tanh(embedding(ids, w[0])), w[1]), ids);
    }));
    AdamW optimizer(weights, {.learning_rate = 0.1});
    for (int count = 0; count < 3; ++count) {
      optimizer.step(weights, step(weights, batch));
      optimizer.load_state(optimizer.state());
    }
    EXPECT_EQ(split_axis(optimizer.state().at("1.exp_avg")), split_axis(weights[1]));
    return weights;
  };
  const std::vector<Tensor> alone = train(start, tokens);
  for (const std::optional<int> axis : {std::optional<int>(), std::optional(0), std::optional(1)}) {
    const auto place = [&](const Tensor& w) {
      return axis ? shard(w, mesh, *axis) : replicate(w, mesh);
    };
    const std::vector<Tensor> trained =
        train({place(start[0]), place(start[1])}, shard(tokens, mesh, 0));
    for (size_t index = 0; index < trained.size(); ++index) {
      EXPECT_EQ(split_axis(trained[index]), axis);
      EXPECT_THAT(gathered(trained[index]), IsCloseTo(alone[index], 1e-4));
    }
  }
}

TEST(Mesh, GradientsFlowOntoAndOffIt) {
  const Mesh mesh = mesh_of(2);
  const Tensor x = drawn({5, 3});
  EXPECT_THAT(grad([&](const Tensor& v) { return sum(gathered(square(shard(v, mesh, 0)))); })(x),
              IsCloseTo(2 * x, 1e-6));
  const auto second_half = [&](const Tensor& v) {
    return sum(shard_of(from_shards({narrow(v, 0, 0, 2), narrow(v, 0, 2, 3)}, mesh, 0) * 3, 1));
  };
  EXPECT_THAT(sum(grad(second_half)(x), 1), HasValues({0, 0, 9, 9, 9}));
}

TEST(Mesh, OneCompileServesEveryLengthOfASplitAxis) {
  const Mesh mesh = mesh_of(2);
  const Tensor weight = drawn({6, 4});
  const Tensor whole = replicate(weight, mesh);
  const auto pooled =
      compile([&](const Tensor& x) { return mean(relu(matmul(x, whole)), 0); }, {{0, 0, "rows"}});
  for (const int64_t rows : {9, 40, 2, 33, 1}) {
    const Tensor x = drawn({rows, 6});
    const Tensor split = evaluated(shard(x, mesh, 0));
    Tensor y;
    const int64_t compiled = kernels_compiled_by([&] { y = pooled(split); });
    EXPECT_TRUE(compiled == 0 || rows == 9 || rows == 1) << rows;
    EXPECT_THAT(gathered(y), IsCloseTo(mean(relu(matmul(x, weight)), 0), 1e-5));
  }
}

TEST(Mesh, ACacheIsUpdatedInPlaceOnEachMember) {
  const Mesh mesh = mesh_of(2);
  Tensor cache = evaluated(shard(zeros({4, 64}), mesh, 0));
  const void* memory = shard_of(cache, 1).raw_data();
  const Tensor before = evaluated(cache + 0);
  cache = slice_update(cache, ones({4, 1}), 1, 5);
  eval(cache);
  EXPECT_EQ(shard_of(cache, 1).raw_data(), memory);

  const Tensor held = shard_of(cache, 1);
  cache = slice_update(cache, ones({4, 1}), 1, 6);
  eval(cache);
  EXPECT_THAT(sum(held), HasValues({2}));
  EXPECT_THAT(gathered(sum(cache - before)), HasValues({8}));
}

TEST(Mesh, AFileSavedOnOneLoadsOnAnyOtherAndOnOneDevice) {
  const std::string path = testing::TempDir() + "mesh_" + std::to_string(getpid());
  const Tensor x = drawn({3, 7, 2});
  save_safetensors(path,
                   {{"x", shard(x, mesh_of(3), 1)}, {"step", tensor(5)}, {"none", zeros({0, 2})}});
  EXPECT_THAT(load_safetensors(path).at("x"), IsIdenticalTo(x));
  for (const int axis : {0, 1, -1}) {
    for (const Mesh& mesh : {mesh_of(4), Mesh({default_device()})}) {
      const auto loaded = load_safetensors(path, mesh, [&](const std::string&, const Shape& shape) {
        return shape.empty() ? std::nullopt : std::optional(axis);
      });
      EXPECT_EQ(split_axis(loaded.at("x")),
                mesh.size() == 1 ? std::nullopt : std::optional((axis + 3) % 3));
      EXPECT_THAT(gathered(loaded.at("x")), IsIdenticalTo(x));
      EXPECT_EQ(loaded.at("step").to(DType::Int64).item<int64_t>(), 5);
    }
  }
  std::filesystem::remove(path);
}

TEST(Mesh, MisuseIsNamed) {
  const Mesh mesh = mesh_of(2);
  const Tensor x = drawn({4, 3});
  const Tensor split = shard(x, mesh, 0);
  EXPECT_THAT([] { Mesh({Device::cpu(), Device::cpu()}); }, ThrowsError("must differ"));
  EXPECT_THAT([] { Mesh({Device::cpu(), Device::cuda()}); }, ThrowsError("all CPUs or all GPUs"));
  EXPECT_THAT([&] { shard(x, mesh, 2); }, ThrowsError("shard: axis 2"));
  EXPECT_THAT([&] { split + x; }, ThrowsError("shard or replicate"));
  EXPECT_THAT([&] { split.raw_data(); }, ThrowsError("shard_of"));
  EXPECT_THAT([&] { shard_of(split, 2); }, ThrowsError("not in this process"));
  EXPECT_THAT([&] { from_shards({x, transpose(x)}, mesh, 0); }, ThrowsError("cannot join"));
  EXPECT_THAT([&] { set_default_device(mesh.device()); }, ThrowsError("cannot be the default"));
  EXPECT_THAT([&] { eval(sum(replicate(x, mesh)[shard(tensor({0, 9}), mesh, 0)])); },
              ThrowsIndexError("9"));
  EXPECT_THAT(explain(split * 2), Not(HasSubstr("all-")));
}

TEST(Mesh, ALookupKeepsTheSignOfZero) {
  const Mesh mesh = mesh_of(3);
  const Tensor table = shard(evaluated(full({600}, -0.0)), mesh, 0);
  const Tensor found = take(table, replicate(tensor<int64_t>({0, 300, 599}), mesh));
  EXPECT_THAT(gathered(1 / shard(found, mesh, 0)), HasValues({-INFINITY, -INFINITY, -INFINITY}));
}

TEST(Mesh, ATableOfSymbolicLengthMayLeaveAShardEmpty) {
  const Mesh mesh = mesh_of(3);
  const auto look_up = compile(
      [](const Tensor& table, const Tensor& ids) { return take(table, ids); }, {{0, 0, "rows"}});
  for (const int64_t rows : {9, 1, 2}) {
    const Tensor table = arange(rows).to(DType::Float32) + 1;
    EXPECT_THAT(gathered(look_up(shard(table, mesh, 0), replicate(tensor<int64_t>({0, -1}), mesh))),
                HasValues({1, static_cast<double>(rows)}));
  }
}

}  // namespace
}  // namespace frit::test
