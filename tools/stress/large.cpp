// Runs each kind of op on more than 2^31 elements, and checks samples of the result against plain
// loops. It needs 7 GB of memory, and 2 GB in the temporary folder.
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <random>
#include <vector>

#include <frit/frit.h>

#include "usage.h"

namespace {

using namespace frit;
using enum DType;
using Expected = std::function<int64_t(int64_t position)>;

constexpr int64_t kRows = 46'351;
constexpr int64_t kColumns = 46'381;
constexpr int64_t kCount = kRows * kColumns;
constexpr int64_t kBoundary = int64_t{1} << 31;
static_assert(kCount > kBoundary + 10 * kColumns);
/// The only element of 255.
constexpr int64_t kPeak = kBoundary + 12'345;

/// The period is prime, so that a position that wraps finds another value.
int64_t at(int64_t position) { return position == kPeak ? 255 : position % 251; }

int64_t total(int64_t count, const Expected& term) {
  int64_t sum = 0;
  for (int64_t index = 0; index < count; ++index) {
    sum += term(index);
  }
  return sum;
}

int failures = 0;

void check(std::string_view name, const Tensor& result, const Expected& expected) {
  eval(result);
  const int64_t count = result.numel();
  std::vector<int64_t> positions{0, count - 1, count - 2, kBoundary - 1, kBoundary, kPeak};
  std::mt19937_64 random(count);
  positions.resize(count == 1 ? 1 : 100);
  std::generate(positions.begin() + std::min<int64_t>(std::ssize(positions), 6), positions.end(),
                [&] { return static_cast<int64_t>(random() >> 1); });
  const Tensor flat = reshape(result, {-1});
  const bool passed = std::ranges::all_of(positions, [&](int64_t position) {
    return flat[position % count].to(Int64).item<int64_t>() == expected(position % count);
  });
  failures += passed ? 0 : 1;
  fmt::print("{:<28} {}\n", name, passed ? "ok" : "WRONG");
  std::fflush(stdout);
}

void check_maps(const Tensor& x, const Tensor& matrix) {
  check("elementwise", x / 2 > 60, [](int64_t i) { return at(i) > 120; });
  check("arange", (arange(kCount) >> 24).to(UInt8), [](int64_t i) { return i >> 24; });
  check("flip", contiguous(flip(x, 0)), [](int64_t i) { return at(kCount - 1 - i); });
  check("transpose", contiguous(transpose(matrix)),
        [](int64_t i) { return at(i % kRows * kColumns + i / kRows); });
  check("broadcast", matrix ^ matrix[1],
        [](int64_t i) { return at(i) ^ at(kColumns + i % kColumns); });
  check("pad", pad(x, {3, 0}), [](int64_t i) { return i < 3 ? 0 : at(i - 3); });
  check("roll", roll(x, 7, 0), [](int64_t i) { return at((i + kCount - 7) % kCount); });
  check("tril", tril(matrix), [](int64_t i) { return i % kColumns <= i / kColumns ? at(i) : 0; });
  const auto invert = compile([](const Tensor& t) { return ~t; }, {{0, 0, "length"}});
  check("dynamic axis", invert(x), [](int64_t i) { return 255 - at(i); });
}

void check_reductions(const Tensor& x, const Tensor& matrix) {
  check("sum", sum(x), [](int64_t) { return total(kCount, at); });
  check("argmax", argmax(x), [](int64_t) { return kPeak; });
  check("sum of rows", sum(matrix, 1), [](int64_t row) {
    return total(kColumns, [&](int64_t column) { return at(row * kColumns + column); });
  });
  check("sum of columns", sum(matrix, 0), [](int64_t column) {
    return total(kRows, [&](int64_t row) { return at(row * kColumns + column); });
  });
  check("count of 2^33", count_nonzero(arange(4 * kBoundary) >= 3 * kBoundary),
        [](int64_t) { return kBoundary; });
  check("cummax", cummax(x, 0),
        [](int64_t i) { return i >= kPeak ? 255 : std::min<int64_t>(i, 250); });
  check("topk of rows", topk(matrix, 1).values,
        [](int64_t row) { return row == kPeak / kColumns ? 255 : 250; });
}

void check_products(const Tensor& x, const Tensor& matrix) {
  const Tensor rare = (matrix == 7).to(Float32);
  check("matmul, large operand", matmul(rare, ones({kColumns, 8})), [](int64_t i) {
    return total(kColumns, [&](int64_t column) { return at(i / 8 * kColumns + column) == 7; });
  });
  const Tensor left = reshape(narrow(x, 0, 0, kRows * 8), {kRows, 8}).to(Float32);
  const Tensor right = narrow(matrix, 0, 0, 8).to(Float32);
  check("matmul, large result", matmul(left, right).to(Int32).to(UInt8), [](int64_t i) {
    const auto term = [&](int64_t k) {
      return at(i / kColumns * 8 + k) * at(k * kColumns + i % kColumns);
    };
    return total(8, term) % 256;
  });
  const Tensor signal = reshape(x, {1, 1, kCount}).to(Float32);
  check("conv1d", conv1d(signal, ones({1, 1, 3})).to(Int32).to(UInt8),
        [](int64_t i) { return (at(i) + at(i + 1) + at(i + 2)) % 256; });
}

void check_indexing(const Tensor& x, const Tensor& matrix) {
  const Tensor peak = tensor({kPeak});
  check("take", take(x, arange(1000) + peak), [](int64_t i) { return at(kPeak + i); });
  check("index_select", index_select(matrix, 0, flip(arange(kRows), 0).to(Int32)),
        [](int64_t i) { return at((kRows - 1 - i / kColumns) * kColumns + i % kColumns); });
  const auto cleared = [](int64_t i) { return i == kPeak ? 0 : at(i); };
  check("scatter", scatter(x, 0, peak, 0), cleared);
  check("slice_update", slice_update(x, zeros({1}, UInt8), 0, kPeak), cleared);
}

void check_files(const Tensor& x) {
  const std::filesystem::path path =
      std::filesystem::temp_directory_path() / fmt::format("frit_large_{}", getpid());
  save_npy(path, x);
  check(".npy", load_npy(path), at);
  std::filesystem::remove(path);
  save_safetensors(path, {{"a", x}, {"b", narrow(x, 0, 0, 1000)}});
  check("safetensors", load_safetensors(path).at("a"), at);
  check("safetensors, after 2 GiB", load_safetensors(path, {.map = true}).at("b"), at);
  std::filesystem::remove(path);
}

}  // namespace

int main() {
  std::vector<uint8_t> elements(kCount);
  for (int64_t position = 0; position < kCount; ++position) {
    elements[position] = at(position);
  }
  const Tensor x = from_blob(elements.data(), {kCount});
  const Tensor matrix = reshape(x, {kRows, kColumns});
  check_maps(x, matrix);
  check_reductions(x, matrix);
  check_products(x, matrix);
  check_indexing(x, matrix);
  check_files(x);
  fmt::print("{} wrong, with a peak of {:.0f} MB\n", failures, stress::peak_megabytes());
  return failures == 0 ? 0 : 1;
}
