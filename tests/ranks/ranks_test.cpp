// Each case starts this program again under mpirun, as `ranks_test CASE FOLDER`.

#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iostream>
#include <iterator>
#include <map>

#include <frit/frit.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace {

using frit::Mesh;
using frit::Tensor;
using testing::HasSubstr;

Tensor numbers(int64_t rows) { return reshape(frit::arange(rows * 1000), {rows, 1000}); }

int64_t bytes_read() {
  std::ifstream counts("/proc/self/io");
  std::string name;
  int64_t bytes = 0;
  counts >> name >> bytes;
  return bytes;
}

/// Prints an error and goes on, as a loop that skips a bad batch would.
void attempt(const Mesh& mesh, const std::function<void()>& work) {
  try {
    work();
  } catch (const frit::IndexError& error) {
    std::cout << "rank " + std::to_string(mesh.rank()) + " caught: " + error.what() + '\n';
  }
}

void run_rank(const std::string& name, const std::string& file) {
  const Mesh mesh = Mesh::world();
  const bool is_odd = mesh.rank() == 1;
  if (name == "save") {
    frit::save_safetensors(file, {{"x", shard(numbers(600), mesh, 1)}});
  } else if (name == "load") {
    const int64_t before = bytes_read();
    const Tensor x = frit::load_safetensors(file, mesh, [](auto&&...) { return 0; }).at("x");
    std::cout << "read " + std::to_string((bytes_read() - before) / 100000) + '\n';
    std::cout << (all(eq(x, numbers(600))).item<bool>() ? "same\n" : "other\n");
  } else if (name == "shapes") {
    std::cout << sum(shard(transpose(numbers(is_odd ? 5 : 4)), mesh, 0), 1);
  } else if (name == "ops") {
    const Tensor x = shard(numbers(4), mesh, 0);
    std::cout << sum(is_odd ? x * x : x);
  } else if (name == "caches") {
    for (int64_t rows = 3; rows < 9; ++rows) {
      sum(shard(numbers(rows), mesh, 0)).item<int64_t>();
      is_odd ? frit::release_cached_memory() : void();
    }
  } else if (name == "gradient") {
    const auto weighed = [&](const Tensor& x) {
      return sum(frit::from_shards({shard_of(x, mesh.rank()) * (mesh.rank() + 1)}, mesh, 0));
    };
    std::cout << to_string(
                     frit::grad(weighed)(replicate(frit::ones({1}), mesh)).to(frit::DType::Int64)) +
                     '\n';
  } else if (name == "index") {
    const Tensor table = replicate(numbers(4), mesh);
    attempt(mesh, [&] { eval(table[shard(frit::tensor({0, 7}), mesh, 0)]); });
    attempt(mesh, [&] { eval(sum(table[shard(frit::tensor({9, 0}), mesh, 0)])); });
    std::cout << "sum " + std::to_string(sum(shard(frit::arange(5), mesh, 0)).item<int64_t>()) +
                     '\n';
  } else if (name == "throws" && is_odd) {
    throw std::runtime_error("the disk is on fire");
  } else if (name == "throws" || !is_odd) {
    sum(shard(numbers(4), mesh, 0)).item<int64_t>();
  }
}

class Ranks : public testing::Test {
 protected:
  Ranks() { create_directories(folder); }
  ~Ranks() override { remove_all(folder); }

  /// What the ranks print. A job that hangs is ended with status 124.
  std::string run(int ranks, const std::string& name, int status,
                  const std::string& file = "x") const {
    const std::string command = "cd '" + folder.string() + "' && timeout 60 " MPIRUN " -n " +
                                std::to_string(ranks) + " '" +
                                std::filesystem::read_symlink("/proc/self/exe").string() + "' " +
                                name + " " + file + " >log 2>&1";
    const int outcome = std::system(command.c_str());  // NOLINT(bugprone-command-processor)
    std::ifstream log(folder / "log");
    std::string text(std::istreambuf_iterator<char>(log), {});
    EXPECT_EQ(WEXITSTATUS(outcome), status) << text;
    return text;
  }

  std::filesystem::path folder = testing::TempDir() + "ranks_test_" + std::to_string(getpid());
};

TEST_F(Ranks, EachReadsItsPartOfAFileThatOthersSaved) {
  run(2, "save", 0);
  EXPECT_TRUE(all(eq(frit::load_safetensors(folder / "x").at("x"), numbers(600))).item<bool>());
  const std::string log = run(3, "load", 0);
  EXPECT_THAT(log, testing::MatchesRegex("((read 16|same)\n){6}"));
}

TEST_F(Ranks, AllLearnOfAFileThatCannotBeWritten) {
  EXPECT_THAT(run(2, "save", 1, "absent/x"), HasSubstr("cannot write the file"));
}

TEST_F(Ranks, ThatDisagreeOnAShapeOrAnOpSaySo) {
  const std::string log = run(3, "shapes", 1);
  EXPECT_THAT(log, HasSubstr("out of step"));
  EXPECT_THAT(log, HasSubstr("rank 1 computes with int64[1000, 5]"));
  EXPECT_THAT(run(2, "ops", 1), HasSubstr("computes ops that have the checksum"));
  run(2, "caches", 0);
}

TEST_F(Ranks, AllThrowForABadIndexOnOneAndCanGoOn) {
  const std::string log = run(2, "index", 0);
  EXPECT_THAT(log, testing::ContainsRegex("rank 0 caught: [^\n]*index 7"));
  EXPECT_THAT(log, testing::ContainsRegex("rank 1 caught: [^\n]*index 9"));
  EXPECT_THAT(log, testing::ContainsRegex("sum 10.*sum 10"));
}

TEST_F(Ranks, AddUpTheGradientsOfTheirCopies) {
  const std::string line = "tensor([6], dtype=int64)\n";
  EXPECT_EQ(run(3, "gradient", 0), line + line + line);
}

TEST_F(Ranks, DoNotWaitForOneThatHasThrownOrEnded) {
  EXPECT_THAT(run(3, "throws", 1), HasSubstr("the disk is on fire"));
  EXPECT_THAT(run(3, "ends", 1), HasSubstr("rank 1 has ended"));
}

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  if (argc != 3) {
    return RUN_ALL_TESTS();
  }
  try {
    run_rank(argv[1], argv[2]);
  } catch (const std::exception& error) {
    std::cerr << std::string(error.what()) + '\n';
    return 1;
  }
  return 0;
}
