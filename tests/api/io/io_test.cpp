// Tensors as files and as text.
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <limits>

#include "api/io/file.h"
#include "api/loops.h"
#include "runtime/memory/pool.h"

namespace frit::test::loops {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

/// Bytes of a file, and words that the error for them must hold.
using BrokenFiles = std::vector<std::pair<std::string, std::string>>;

std::string little_endian(uint64_t value, size_t size) {
  return {reinterpret_cast<const char*>(&value), size};
}

std::string npy(const std::string& header, const std::string& data = "", char version = 1) {
  return "\x93NUMPY"s + version + '\0' + little_endian(header.size(), version == 1 ? 2 : 4) +
         header + data;
}

std::string npy_of(const std::string& type, const std::string& shape) {
  return npy("{'descr': " + type + ", 'fortran_order': False, 'shape': " + shape + "}", "12345678");
}

std::string safetensors(const std::string& header, const std::string& data = "") {
  return little_endian(header.size(), 8) + header + data;
}

std::string entry(const std::string& name, const std::string& dtype, const std::string& shape,
                  const std::string& offsets) {
  return '"' + name + R"(": {"dtype": ")" + dtype + R"(", "shape": )" + shape +
         R"(, "data_offsets": )" + offsets + "}";
}

void load_all(const std::string& path) { load_safetensors(path); }

class Files : public testing::Test {
 protected:
  Files() { create_directories(folder); }
  ~Files() override { remove_all(folder); }

  /// The path of a file that holds these bytes.
  std::string holding(const std::string& bytes) const {
    std::filesystem::remove(path);
    std::ofstream(path, std::ios::binary) << bytes;
    return path;
  }

  std::string contents() const {
    std::ifstream file(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  void expect_refused(const std::function<void(const std::string&)>& load,
                      const BrokenFiles& files) const {
    for (const auto& file : files) {
      EXPECT_THAT([&] { load(holding(file.first)); }, ThrowsError(file.second));
    }
  }

  void expect_each_truncation_refused(const std::function<void(const std::string&)>& load) const {
    const std::string whole = contents();
    for (size_t size = 1; size < whole.size(); ++size) {
      expect_refused(load, {{whole.substr(0, size), "truncated"}});
    }
  }

  std::filesystem::path folder = testing::TempDir() + "frit_io_test_" + std::to_string(getpid());
  std::string path = folder / "file";
};

/// Every dtype and striding, and the odd shapes.
std::map<std::string, Tensor> assorted_tensors() {
  std::map<std::string, Tensor> tensors = {
      {"0-d", tensor(2.5)}, {"empty", zeros({2, 0})}, {"lazy, 遅延", arange(5) * 2}};
  for (const DType dtype : kAllDTypes) {
    tensors.emplace(name_of(dtype), random_input({3, 5}, dtype, {.special_share = 0.3}));
  }
  for (const Striding striding : kAllStridings) {
    tensors.emplace(to_string(striding),
                    random_input({2, 3, 4}, DType::Float32, {.striding = striding}));
  }
  return tensors;
}

TEST_F(Files, NpyRoundTrips) {
  for (const auto& [name, original] : assorted_tensors()) {
    if (original.dtype() != DType::BFloat16) {
      save_npy(path, original);
      EXPECT_THAT(load_npy(path), IsIdenticalTo(original)) << name;
    }
  }
}

TEST_F(Files, NpyIsWrittenAsNumPyWritesIt) {
  save_npy(path, tensor<int16_t>({1, 258}));
  std::string header = "{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }";
  header.resize(117, ' ');
  EXPECT_EQ(contents(), npy(header + '\n', "\1\0\2\1"s));
}

TEST_F(Files, NpyMayHaveAnyVersionKeyOrderElementOrderAndByteOrder) {
  const std::string header = R"({"shape":(2L,3L),'fortran_order':True, 'descr':'>i2'})";
  for (const char version : {1, 2, 3}) {
    EXPECT_THAT(load_npy(holding(npy(header, "\0\1\0\2\0\3\0\4\0\5\1\0"s, version))),
                IsIdenticalTo(input_of({1, 3, 5, 2, 4, 256}, {2, 3}, DType::Int16)));
  }
}

TEST_F(Files, BrokenNpyIsRefused) {
  expect_refused(load_npy, {
                               {"", "the file is empty"},
                               {"plain text", "is not a .npy file"},
                               {"PK\3\4", "such as .npz"},
                               {npy("{}", "", 4), "version 4"},
                               {npy("{'descr': '<f4'}"), "it lacks"},
                               {npy("{'descr"), "the header is damaged"},
                               {npy("{'size': 1}"), "unknown key \"size\""},
                               {npy_of("'<c8'", "()"), "\"<c8\" is not supported"},
                               {npy_of("'\x1b\xff" + std::string(300, 'x') + "'", "()"),
                                R"("\x1b\xff)" + std::string(198, 'x') + "\"... is"},
                               {npy(std::string(1'000'001, ' '), "", 2), "above the limit of 1 MB"},
                               {npy_of("[('a', '<f4')]", "()"), "structured dtypes"},
                               {npy_of("'<f4'", "(3,)"), "the array takes 12 bytes"},
                               {npy_of("'<f4'", "(-1,)"), "negative size"},
                               {npy_of("'<f4'", "(4294967296, 4294967296)"), "overflows"},
                               {npy_of("'<f4'", "(99999999999999999999,)"), "below 2^63"},
                           });
  save_npy(path, ones({3}));
  expect_each_truncation_refused(load_npy);
}

TEST_F(Files, SafetensorsRoundTrip) {
  const auto originals = assorted_tensors();
  const std::map<std::string, std::string> metadata = {{"format", "pt"}, {"note", "\"[é\\"}};
  save_safetensors(path, originals, metadata);
  const auto loaded = load_safetensors(path);
  ASSERT_EQ(loaded.size(), originals.size());
  for (const auto& [name, original] : originals) {
    EXPECT_THAT(loaded.at(name), IsIdenticalTo(original)) << name;
  }
  EXPECT_EQ(load_safetensors_metadata(path), metadata);
  save_safetensors(path, {});
  EXPECT_TRUE(load_safetensors(path).empty());
  EXPECT_TRUE(load_safetensors_metadata(path).empty());
}

TEST_F(Files, MappedSafetensorsLieInPlaceAndAreNeverWritten) {
  const std::string bytes = safetensors(
      "{" + entry("odd", "I16", "[2]", "[1, 5]") + "," + entry("byte", "U8", "[]", "[0, 1]") + "}",
      "\7\1\0\2\0"s);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(load_safetensors(holding(bytes)).at("odd").raw_data()) % 64,
            0);
  auto loaded = load_safetensors(path, {.map = true});
  EXPECT_EQ(loaded.at("odd").raw_data(), loaded.at("byte").data<uint8_t>() + 1);
  Tensor odd = std::move(loaded.at("odd"));
  loaded.clear();
  odd = slice_update(odd, tensor({9}), 0, 1);
  EXPECT_THAT(odd, HasValues({1, 9}));
  EXPECT_EQ(contents(), bytes);
}

TEST_F(Files, UnalignedSafetensorsComputeAsAlignedOnesDo) {
  const Tensor aligned = random_input({48, 64});
  std::string header = "{" + entry("x", "F32", "[48, 64]", "[0, 12288]") + "}";
  header.resize(81, ' ');
  const std::string data(static_cast<const char*>(aligned.raw_data()), 12288);
  const Tensor unaligned =
      load_safetensors(holding(safetensors(header, data)), {.map = true}).at("x");
  const auto work = [](const Tensor& x) { return matmul(transpose(x), x) + sum(x * x, 0); };
  EXPECT_THAT(work(unaligned), IsIdenticalTo(work(aligned)));
}

TEST_F(Files, LoadedTensorsKeepTheirValuesWhateverHappensToTheFile) {
  const Tensor x = random_input({3, 4096});
  std::ofstream(folder / "index.json") << R"({"weight_map": {"x": "file"}})";
  save_safetensors(path, {{"x", x}});
  save_npy(folder / "array", x);
  const std::vector loaded{load_safetensors(path).at("x"),
                           load_safetensors(folder / "index.json").at("x"),
                           load_npy(folder / "array")};
  for (const size_t size : {100'000, 1}) {
    for (const char* name : {"file", "array"}) {
      std::ofstream(folder / name) << std::string(size, 'x');
    }
    EXPECT_THAT(loaded, testing::Each(IsIdenticalTo(x)));
  }
}

TEST_F(Files, AFileThatChangesDuringALoadIsRefused) {
  for (const size_t size : {10, 2000}) {
    const api::InputFile file("load", holding(std::string(1000, 'a')));
    std::ofstream(path) << std::string(size, 'b');
    EXPECT_THAT([&] { file.section("data", 500, 500); }, ThrowsError("changed while it was read"));
  }
}

TEST_F(Files, EachLoadedTensorHasMemoryOfItsOwnThatGoesBackToTheSystem) {
  save_safetensors(path, {{"a", ones({1 << 20})}, {"b", ones({1 << 19})}});
  release_cached_memory();
  auto loaded = load_safetensors(path);
  void* dropped = const_cast<void*>(loaded.at("a").raw_data());
  loaded.erase("a");
  EXPECT_NE(msync(dropped, 1, MS_ASYNC), 0);
  EXPECT_EQ(runtime::pooled_bytes(), 0);
  EXPECT_THAT(sum(loaded.at("b")), HasValues({1 << 19}));
}

TEST_F(Files, ADTypeThatFritLacksSpoilsOnlyItsOwnTensor) {
  const std::map<std::string, size_t> bytes_of_four{
      {"F4", 2},  {"F6_E2M3", 3}, {"F8_E4M3", 4}, {"F8_E5M2FNUZ", 4},
      {"U16", 8}, {"U32", 16},    {"U64", 32},    {"C64", 32}};
  for (const auto& [dtype, size] : bytes_of_four) {
    const std::string offsets = "[1, " + std::to_string(1 + size) + "]";
    const std::string bytes = safetensors("{" + entry("good", "U8", "[]", "[0, 1]") + "," +
                                              entry("odd", dtype, "[2, 2]", offsets) + "}",
                                          std::string(1 + size, 7));
    const auto loaded = load_safetensors(holding(bytes), {.map = size == 4});
    const Tensor& odd = loaded.at("odd");
    EXPECT_THAT(loaded.at("good"), HasValues({7}));
    EXPECT_EQ(odd.shape(), (Shape{2, 2}));
    const std::string why =
        path + "\": cannot read the tensor \"odd\", as frit lacks its dtype \"" + dtype;
    expect_refusals({{[&] { odd.to_vector<uint8_t>(); }, why},
                     {[&] { to_string(odd); }, why},
                     {[&] { eval(odd[0] * 2); }, why},
                     {[&] { compile([&](const Tensor& x) { return x + odd; })(tensor(1)); }, why},
                     {[&] { save_npy(path, odd); }, why},
                     {[&] { save_safetensors(path, loaded); }, why}});
    EXPECT_EQ(contents(), bytes);
  }
}

TEST_F(Files, AnIndexGivesWhatItListsFromTheShardsBesideIt) {
  save_safetensors(folder / "one", {{"a", tensor({1})}, {"b", tensor({0})}, {"c", tensor({3})}});
  save_safetensors(folder / "two", {{"b", tensor({2})}, {"unlisted", tensor({0})}});
  create_directory(folder / "blobs");
  std::ofstream(folder / "blobs" / "hash") << R"({"metadata": {"total_size": 12, "format": "pt"},
      "weight_map": {"a": "one", "b": "two", "c": "one"}})";
  path = folder / "model.safetensors.index.json";
  create_symlink(folder / "blobs" / "hash", path);
  EXPECT_THAT(
      load_safetensors(path),
      ElementsAre(Pair("a", HasValues({1})), Pair("b", HasValues({2})), Pair("c", HasValues({3}))));
  EXPECT_THAT(load_safetensors_metadata(path),
              ElementsAre(Pair("format", "pt"), Pair("total_size", "12")));
  expect_each_truncation_refused(load_all);
}

TEST_F(Files, BrokenIndicesAreRefused) {
  const auto listing = [](const std::string& shard) {
    return R"({"weight_map": {"a": )" + shard + "}}";
  };
  save_safetensors(folder / "other", {{"b", tensor({1})}});
  path = folder / "index.json";
  expect_refused(load_all, {
                               {"<!DOCTYPE html>", "not a JSON object"},
                               {R"({"model_type": "gpt2"})", "has no \"weight_map\""},
                               {listing("1"), "beside the index, not number"},
                               {listing(R"("../other")"), "beside the index"},
                               {listing(R"("other\u0000")"), "beside the index"},
                               {listing(R"("missing")"), "missing\": cannot open the file"},
                               {listing(R"("index.json")"), "is not a safetensors file"},
                               {listing(R"("other")"), R"("a" is not in its shard "other")"},
                           });
}

TEST_F(Files, BrokenSafetensorsAreRefused) {
  const auto with = [](const std::string& entries) {
    return safetensors("{" + entries + "}", "12345678");
  };
  const std::string good = entry("a", "F32", "[2]", "[0, 8]");
  expect_refused(load_all,
                 {
                     {"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"},
                     {"<!DOCTYPE html>", "is not a safetensors file"},
                     {"PK\3\4\0\0\10\10"s, "such as torch.save writes"},
                     {safetensors("{"), "not a JSON object"},
                     {safetensors(std::string(1000, '[')), "nests more than"},
                     {with(R"("a": 1)"), "lacks a valid"},
                     {with(entry("a", "F32", "[-2]", "[0, 8]")), "lacks a valid"},
                     {with(entry("a", "word", "[1]", "[0, 8]")), "unknown dtype \"word\""},
                     {with(entry("a", "U16", "[1]", "[0, 8]")), "takes 2 bytes"},
                     {with(entry("a", "F32", "[3]", "[0, 8]")), "takes 12 bytes"},
                     {with(entry("a", "F32", "[2]", "[8, 0]")), "from 8 to 0"},
                     {with(entry("a", "U8", "[4294967296, 4294967296]", "[0, 0]")), "overflows"},
                     {with(entry("a", "F32", "[1]", "[4, 8]")), "starts at offset 4"},
                     {with(good + "," + entry("b", "F32", "[1]", "[4, 8]")), "starts at offset 4"},
                     {with(entry("a", "F32", "[1]", "[0, 4]")), "4 bytes follow"},
                 });
  expect_refused(load_safetensors_metadata,
                 {{safetensors(R"({"__metadata__": {"a": 1}})"), "not an object of strings"}});
  holding(with(good));
  expect_each_truncation_refused(load_all);
}

TEST_F(Files, SavingLeavesLoadedTensorsAndOnFailureTheOldFile) {
  save_safetensors(path, {{"x", tensor({1, 2})}});
  const Tensor old = load_safetensors(path, {.map = true}).at("x");
  save_safetensors(path, {{"x", old * 10}});
  EXPECT_THAT(old, HasValues({1, 2}));

  const Tensor bad = take(old, tensor({5}));
  EXPECT_THAT([&] { save_safetensors(path, {{"x", bad}}); }, ThrowsIndexError());
  EXPECT_THAT(load_safetensors(path).at("x"), HasValues({10, 20}));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder), {}), 1);
}

TEST_F(Files, ASaveThatRunsOutOfRoomLeavesTheOldFile) {
  const Tensor large = tensor(std::vector<float>(1000));
  holding("old");
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{1000, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  expect_refusals({{[&] { save_npy(path, large); }, "File too large"},
                   {[&] { save_safetensors(path, {{"x", large}}); }, "File too large"}});
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_EQ(contents(), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder), {}), 1);
}

TEST_F(Files, BadPathsAndNamesAreRefused) {
  const Tensor x = tensor({1});
  expect_refusals({
      {[&] { load_npy(path); }, path + "\": cannot open the file"},
      {[&] { load_safetensors(folder); }, "is a folder"},
      {[&] { save_npy(folder, x); }, "is a folder"},
      {[&] { save_npy(folder / "missing" / "file", x); }, "cannot write the file"},
      {[&] { save_npy(path, x.to(DType::BFloat16)); }, "NumPy has no bfloat16"},
      {[&] { save_safetensors(path, {{"__metadata__", x}}); }, "reserves the name"},
      {[&] { save_safetensors(path, {{"\xFF", x}}); }, "must be UTF-8"},
      {[&] { save_npy(path + "\0.npy"s, x); }, "holds a NUL"},
      {[&] { save_safetensors(path + ".json", {{"x", x}}); }, "as an index of shards"},
      {[&] { load_npy(holding(npy("{}\r", "\n"))); }, "line endings were converted"},
  });
}

TEST_F(Files, ASaveFollowsALinkToAFileThatIsNotThereYet) {
  std::filesystem::create_symlink("target.npy", path);
  save_npy(path, tensor({1, 2}));
  EXPECT_TRUE(std::filesystem::is_symlink(path));
  EXPECT_THAT(load_npy(folder / "target.npy"), HasValues({1, 2}));
}

TEST_F(Files, ASaveRespectsTheOldFilesOwnerAndMode) {
  const auto save = [&] { save_npy(path, tensor({1})); };
  ASSERT_EQ(chmod(holding("old").c_str(), 0444), 0);
  if (getuid() != 0) {
    EXPECT_THAT(save, ThrowsError("Permission denied"));
    return;
  }
  constexpr uid_t kOwner = 1234;
  ASSERT_EQ(chown(path.c_str(), kOwner, kOwner), 0);
  save();
  struct stat status = {};
  ASSERT_EQ(stat(path.c_str(), &status), 0);
  EXPECT_EQ(status.st_uid, kOwner);
  EXPECT_EQ(status.st_mode & ACCESSPERMS, 0444);
}

TEST(Printing, LaysValuesOutAsNumPyDoes) {
  const double infinity = std::numeric_limits<double>::infinity();
  const std::vector<std::pair<Tensor, std::string>> cases = {
      {tensor(2.0), "tensor(2., dtype=float64)"},
      {tensor({true, false}), "tensor([ true, false], dtype=bool)"},
      {zeros({2, 0}), "tensor([], shape=[2, 0], dtype=float32)"},
      {tensor({1e-6, -infinity, std::nan("")}),
       "tensor([1.0000e-06,       -inf,        nan], dtype=float64)"},
      {transpose(input_of({1.5, 0.25, -2, 10}, {2, 2}, DType::Float16)),
       "tensor([[ 1.5000, -2.0000],\n        [ 0.2500, 10.0000]], dtype=float16)"},
      {reshape(arange(4), {2, 1, 2}), "tensor([[[0, 1]],\n\n        [[2, 3]]], dtype=int64)"},
      {arange(2000),
       "tensor([   0,    1,    2, ..., 1997, 1998, 1999], shape=[2000], dtype=int64)"},
  };
  for (const auto& [value, text] : cases) {
    EXPECT_EQ(to_string(value), text);
  }
  EXPECT_THAT(to_string(arange(30)), HasSubstr("17,\n        18"));
}

}  // namespace
}  // namespace frit::test::loops
