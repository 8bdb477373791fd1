// frit_scaling [WORD] measures work of a usual size and of ten times that, each in a new process.
// It fails if time or memory grows more than twice as fast. WORD picks rows by name.
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <map>
#include <vector>

#include <frit/frit.h>

#include "usage.h"

namespace {

using namespace frit;
namespace fs = std::filesystem;

/// What is measured, once all that it needs has been set up.
using Work = std::function<void()>;

const fs::path kFolder = fs::temp_directory_path() / fmt::format("frit_scaling_{}", getpid());

std::vector<Tensor> small_tensors(int count) {
  std::vector<Tensor> tensors(count);
  std::ranges::generate(tensors, [] { return tensor(std::vector<float>(16, 1)); });
  return tensors;
}

Work save_and_load(int count) {
  std::map<std::string, Tensor> tensors;
  for (const Tensor& each : small_tensors(count)) {
    tensors.emplace(fmt::format("model.layers.{}.weight", tensors.size()), each);
  }
  return [tensors] {
    save_safetensors(kFolder / "file", tensors);
    load_safetensors(kFolder / "file");
  };
}

Work load_shards(int count) {
  std::ofstream index(kFolder / "index.json");
  index << R"({"weight_map": {)";
  for (int shard = 0; shard < count; ++shard) {
    std::map<std::string, Tensor> tensors;
    for (const Tensor& each : small_tensors(100)) {
      const std::string name = fmt::format("model.layers.{}.{}.weight", shard, tensors.size());
      index << fmt::format(R"({}"{}": "{}")", shard + tensors.size() == 0 ? "" : ",", name, shard);
      tensors.emplace(name, each);
    }
    save_safetensors(kFolder / std::to_string(shard), tensors);
  }
  index << "}}";
  return [] { load_safetensors(kFolder / "index.json"); };
}

/// The costliest header for its size: a field that frit ignores, full of empty objects.
Work load_dense_header(int megabytes) {
  std::string header = R"({"x":{"dtype":"U8","shape":[0],"data_offsets":[0,0],"more":[{})";
  while (std::ssize(header) < megabytes * 1'000'000 - 10) {
    header += ",{}";
  }
  const uint64_t size = header.append("]}}").size();
  std::ofstream(kFolder / "file").write(reinterpret_cast<const char*>(&size), 8) << header;
  return [] { load_safetensors(kFolder / "file"); };
}

Work concatenate(int count) {
  return [parts = small_tensors(count)] { eval(concat(parts)); };
}

Work add_up(int count) {
  return [terms = small_tensors(count)] {
    Tensor total = zeros({16});
    for (const Tensor& term : terms) {
      total += term;
    }
    eval(total);
  };
}

Work evaluate_together(int count) {
  return [inputs = small_tensors(count)] {
    std::vector<Tensor> results(inputs.size());
    std::ranges::transform(inputs, results.begin(), [](const Tensor& x) { return x * 2; });
    eval(results);
  };
}

/// A step of an optimizer: each weight is stored to, and has a gradient.
ProgramSpec descent(int count) {
  ProgramSpec spec;
  for (int weight = 0; weight < count; ++weight) {
    const Tensor value = placeholder({16});
    const Tensor gradient = placeholder({16});
    spec.inputs.insert(spec.inputs.end(), {{value}, {gradient}});
    spec.stores.push_back({value, value - gradient});
  }
  return spec;
}

Work build_stores(int count) {
  return [spec = descent(count)] { const Program program(spec); };
}

Work run_stores(int count) {
  return [count, program = Program(descent(count))] {
    std::vector<std::array<float, 16>> memory(2 * count);
    std::vector<void*> addresses(memory.size());
    std::ranges::transform(memory, addresses.rbegin(), [](auto& each) { return each.data(); });
    for (int run = 0; run < 100; ++run) {
      program.run(addresses, {});
    }
  };
}

Work build_layers(int count) {
  ProgramSpec spec{.inputs = {{placeholder({64, 64})}}};
  Tensor x = spec.inputs[0].placeholder;
  for (int layer = 0; layer < count; ++layer) {
    spec.inputs.push_back({placeholder({64, 64})});
    x = x + softmax(matmul(x, spec.inputs.back().placeholder), -1);
  }
  spec.outputs.push_back({x});
  return [spec] { const Program program(spec); };
}

struct Row {
  std::string_view name;
  Work (*prepare)(int count);
  int usual;
};

const std::vector<Row> kRows{
    {"tensors saved and loaded", save_and_load, 10'000},
    {"shards of 100 tensors", load_shards, 100},
    {"MB of a dense header", load_dense_header, 10},
    {"parts of a concat", concatenate, 1000},
    {"terms of a sum", add_up, 1000},
    {"results of one eval", evaluate_together, 1000},
    {"stores, to build", build_stores, 1000},
    {"stores, to run 100 times", run_stores, 1000},
    {"layers, to build", build_layers, 200},
};

struct Cost {
  double seconds = 0;
  double megabytes = 0;
};

Cost measure(const Row& row, int count) {
  static auto* const cost = static_cast<Cost*>(
      mmap(nullptr, sizeof(Cost), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  std::fflush(stdout);
  if (fork() == 0) {
    eval(-tensor({1}));  // LLVM starts up
    const double at_rest = stress::resident_megabytes();
    const Work work = row.prepare(count);
    const double start = stress::cpu_seconds();
    work();
    *cost = {stress::cpu_seconds() - start, stress::peak_megabytes() - at_rest};
    _exit(0);
  }
  int status = -1;
  wait(&status);
  return status == 0 ? *cost : Cost{};
}

}  // namespace

int main(int count, char** arguments) {
  setenv("FRIT_CACHE_DIR", "", 1);
  fs::create_directory(kFolder);
  bool passed = true;
  for (const Row& row : kRows) {
    if (count > 1 && row.name.find(arguments[1]) == std::string_view::npos) {
      continue;
    }
    const Cost usual = measure(row, row.usual);
    const Cost large = measure(row, 10 * row.usual);
    const bool is_in_proportion = large.seconds > 0 && large.seconds < 20 * usual.seconds &&
                                  large.megabytes < 20 * usual.megabytes;
    fmt::print("{:>6} {:<26} {:7.3f} s {:5.0f} MB   ten times: {:7.3f} s {:5.0f} MB  {}\n",
               row.usual, row.name, usual.seconds, usual.megabytes, large.seconds, large.megabytes,
               is_in_proportion ? "ok" : "FAILED");
    passed &= is_in_proportion;
  }
  fs::remove_all(kFolder);
  return passed ? 0 : 1;
}
