// Work on large tensors. A round builds the expression, evaluates it and allocates its result, as
// a user's program does.

#include <fmt/format.h>
#include <frit/frit.h>

#include "reference.h"
#include "roofline.h"
#include "table.h"
#include "timing.h"

namespace bench {
namespace {

using benchmark::State;
using frit::Tensor;
using reference::Matrix;
using reference::random_input;
using reference::read;

constexpr RateTarget kComputeBound{"GFLOP/s", "FMA peak", 0.88};
constexpr RateTarget kIntegerBound{"GOP/s", "int8 peak", 0.75};
constexpr RateTarget kNarrowBound{"GB/s", "streaming", 0.85};
constexpr RateTarget kMemoryBound{"GB/s", "streaming", 0.8};

/// The reductions read 128 MiB. The elementwise rows read two squares of 64 MiB and write a third.
constexpr int64_t kRows = 4096;
constexpr int64_t kColumns = 8192;
static_assert(kRows * kRows % kStreamChunk == 0 && kRows * kColumns % kStreamChunk == 0);

/// Does something, and returns how many operations or bytes that was.
using Work = std::function<double()>;

/// The first run is not timed: it wins back the threads and caches from the work that ran before.
void sample_rates(const Work& work, std::vector<double>& rates) {
  constexpr int kTimedRuns = 3;
  const double amount = work();
  for (int run = 0; run < kTimedRuns; ++run) {
    rates.push_back(amount / seconds_per_call(1, work) / 1e9);
  }
}

/// The expression and its roofline take turns, so that a busy spell of the machine slows both.
Rates compare(State& state, const std::function<Tensor()>& expression, double amount,
              const Matrix& expected, const Work& roofline) {
  const Work work = [&] {
    frit::eval(expression());
    return amount;
  };
  // Of a very wide result, the first columns are checked.
  const Tensor result = expression();
  frit::eval(result);
  reference::check(result.ndim() == 2 ? narrow(result, 1, 0, expected.columns) : result, expected);
  std::vector<double> measured;
  std::vector<double> possible;
  while (state.KeepRunning()) {
    sample_rates(roofline, possible);
    sample_rates(work, measured);
    state.SetIterationTime(amount / measured.back() / 1e9);
  }
  return {median(measured), median(possible)};
}

void add_matmul_row(int64_t m, int64_t k, int64_t n) {
  add_rate_row(fmt::format("matmul/{}x{}x{}", m, k, n), kComputeBound, [=](State& state) {
    const Tensor a = random_input({m, k});
    const Tensor b = random_input({k, n});
    return compare(
        state, [&] { return matmul(a, b); }, static_cast<double>(2 * m * k * n),
        reference::matmul(read(a), read(b)), run_multiply_adds);
  });
}

Tensor random_bytes(const frit::Shape& shape, frit::DType dtype) {
  Tensor bytes = frit::randint(0, 256, shape).to(dtype);
  frit::eval(bytes);
  return bytes;
}

Tensor integer_product(const Tensor& x, const Tensor& w) {
  return linear(x.to(frit::DType::Int32), w.to(frit::DType::Int32)).to(frit::DType::Float32);
}

Matrix first_columns(const Tensor& x, const Tensor& w) {
  const auto values = [](const Tensor& each) { return read(each.to(frit::DType::Float32)); };
  return reference::matmul(values(x), transpose(values(narrow(w, 0, 0, 64))));
}

void add_integer_row(int64_t m, int64_t k, int64_t n) {
  add_rate_row(fmt::format("int8/{}x{}x{}", m, k, n), kIntegerBound, [=](State& state) {
    const Tensor x = random_bytes({m, k}, frit::DType::Int8);
    const Tensor w = random_bytes({n, k}, frit::DType::Int8);
    const auto layer = frit::compile([&](const Tensor& rows) { return integer_product(rows, w); });
    return compare(
        state, [&] { return layer(x); }, static_cast<double>(2 * m * k * n), first_columns(x, w),
        run_integer_dots);
  });
}

/// A few rows by 128 MiB of weights, which `decode` gives from bytes and `multiply` takes.
void add_narrow_row(const std::string& name, int64_t rows, Tensor (*decode)(const Tensor&),
                    Tensor (*multiply)(const Tensor&, const Tensor&)) {
  add_rate_row(fmt::format("narrow/{}x{}", rows, name), kNarrowBound, [=](State& state) {
    constexpr int64_t kBytes = kRows * kColumns * sizeof(float);
    const frit::DType dtype = name == "bfloat16" ? frit::DType::BFloat16 : frit::DType::Int8;
    const Tensor stored = random_bytes({kBytes / kRows / size_of(dtype), kRows}, dtype);
    Tensor x = random_bytes({rows, decode(stored).size(1)}, frit::DType::Int8);
    x = name == "integers" ? x : x.to(frit::DType::Float32);
    frit::eval(x);
    const Work roofline = [&] {
      stream_sum(static_cast<const float*>(stored.raw_data()), kRows * kColumns);
      return static_cast<double>(kBytes);
    };
    return compare(
        state, [&] { return multiply(x, decode(stored)); }, kBytes,
        first_columns(x, decode(stored)), roofline);
  });
}

void add_narrow_rows() {
  const auto as_stored = [](const Tensor& w) { return w; };
  const auto in_floats = [](const Tensor& x, const Tensor& w) {
    return linear(x, w.to(x.dtype()));
  };
  for (const int64_t rows : {1, 4}) {
    add_narrow_row("bfloat16", rows, as_stored, in_floats);
    add_narrow_row("integers", rows, as_stored, integer_product);
    add_narrow_row("int8", rows, as_stored, in_floats);
    add_narrow_row(
        "int4", rows, [](const Tensor& w) { return frit::concat({w & 15, w >> 4}, 1); }, in_floats);
  }
}

/// An expression of a matrix and a vector. Its roofline reads the very same matrix.
void add_reading_row(const std::string& name, int64_t vector_size,
                     Tensor (*expression)(const Tensor&, const Tensor&),
                     Matrix (*expected)(const Matrix&, const Matrix&)) {
  add_rate_row(name, kMemoryBound, [=](State& state) {
    constexpr double kBytes = kRows * kColumns * sizeof(float);
    const Tensor x = random_input({kRows, kColumns});
    const Tensor v = random_input({vector_size});
    const Work roofline = [&] {
      stream_sum(x.data<float>(), kRows * kColumns);
      return kBytes;
    };
    return compare(
        state, [&] { return expression(x, v); }, kBytes, expected(read(x), read(v)), roofline);
  });
}

/// An expression of two square matrices. Its roofline adds the very same two.
void add_writing_row(const std::string& name, Tensor (*expression)(const Tensor&, const Tensor&),
                     double (*expected)(const Matrix&, const Matrix&, int64_t, int64_t)) {
  add_rate_row(name, kMemoryBound, [=](State& state) {
    constexpr double kBytes = 3 * kRows * kRows * sizeof(float);
    const Tensor a = random_input({kRows, kRows});
    const Tensor b = random_input({kRows, kRows});
    const HugeArray sum = allocate_huge(kRows * kRows);
    const Work roofline = [&] {
      stream_add(a.data<float>(), b.data<float>(), sum.get(), kRows * kRows);
      return kBytes;
    };
    const Matrix result =
        reference::generate(kRows, kRows, std::bind_front(expected, read(a), read(b)));
    return compare(state, [&] { return expression(a, b); }, kBytes, result, roofline);
  });
}

void add_reduction_rows() {
  add_reading_row(
      "stream/matrix_vector", kColumns,
      [](const Tensor& x, const Tensor& v) { return matmul(x, v); },
      [](const Matrix& x, const Matrix& v) { return matmul(x, transpose(v)); });
  add_reading_row(
      "stream/vector_matrix", kRows, [](const Tensor& x, const Tensor& v) { return matmul(v, x); },
      [](const Matrix& x, const Matrix& v) { return matmul(v, x); });
  add_reading_row(
      "stream/row_sums", 1, [](const Tensor& x, const Tensor&) { return sum(x, 1); },
      [](const Matrix& x, const Matrix&) { return matmul(x, reference::ones(kColumns, 1)); });
  add_reading_row(
      "stream/column_sums", 1, [](const Tensor& x, const Tensor&) { return sum(x, 0); },
      [](const Matrix& x, const Matrix&) { return matmul(reference::ones(1, kRows), x); });
}

void add_elementwise_rows() {
  add_writing_row(
      "stream/elementwise_chain",
      [](const Tensor& a, const Tensor& b) { return relu(a * b + 0.5) * a - abs(b) * 2; },
      [](const Matrix& a, const Matrix& b, int64_t i, int64_t j) {
        return std::max(a(i, j) * b(i, j) + 0.5, 0.0) * a(i, j) - std::abs(b(i, j)) * 2;
      });
  add_writing_row(
      "stream/transposed_add",
      [](const Tensor& a, const Tensor& b) { return a + transpose(b, 0, 1); },
      [](const Matrix& a, const Matrix& b, int64_t i, int64_t j) { return a(i, j) + b(j, i); });
}

/// tools/bench/compare_softmax.py runs this row in turn with PyTorch, and times that in the same
/// way.
Round prepare_softmax() {
  const Tensor x = random_input({4096, 512});
  reference::check(softmax(x, -1), reference::softmax(read(x)));
  return [x] {
    constexpr int kCalls = 10;
    return seconds_per_call(kCalls, [&] { frit::eval(softmax(x, -1)); });
  };
}

}  // namespace

void add_throughput_rows() {
  add_matmul_row(512, 768, 3072);
  add_matmul_row(1024, 1024, 1024);
  add_matmul_row(500, 333, 777);
  add_integer_row(256, 2048, 8192);
  add_integer_row(512, 768, 3072);
  add_narrow_rows();
  add_reduction_rows();
  add_elementwise_rows();
  add_time_row("softmax/4096x512",
               {.unit = benchmark::kMillisecond, .note = "see tools/bench/compare_softmax.py"},
               prepare_softmax);
}

}  // namespace bench
