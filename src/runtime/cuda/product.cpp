#include "runtime/cuda/product.h"

#include <algorithm>
#include <bit>
#include <map>

#include "graph/ir/fail.h"
#include "runtime/cache/key.h"
#include "runtime/cache/lru_cache.h"
#include "runtime/cuda/generated_product.h"
#include "runtime/cuda/launch.h"
#include "runtime/debug/dump.h"
#include "runtime/support/locks.h"
#include "runtime/support/settings.h"

namespace frit::runtime::cuda {
namespace {

using schedule::Activation;
using schedule::MatrixProduct;
using schedule::MatrixStrides;

enum Argument : uint8_t { Left, Right, Result, Bias };

/// What NVIDIA recommends from Hopper on. A run allocates only what its algorithms ask for.
constexpr uint64_t kMostWorkspaceBytes = 32 << 20;
/// The fastest algorithms need this much. Telling the library of more would let the choice, and so
/// the order of sums, change with the allocator's luck.
constexpr uint64_t kUsefulAlignment = 16;
constexpr size_t kMostPlans = 4096;

void check_blas(abi::Status status, std::string_view doing = "describe a product") {
  if (status != 0) {
    fail("cuda: cannot {}: cuBLASLt reports {}", doing, blas().error_name(status));
  }
}

template <typename Value>
void set(abi::Status (*setter)(abi::Handle, int, const void*, size_t),
         const std::shared_ptr<void>& descriptor, int attribute, Value value) {
  check_blas(setter(descriptor.get(), attribute, &value, sizeof(value)));
}

abi::Handle library_for(const Context& context) {
  const abi::BlasLt& functions = blas();
  static auto* const handles = new std::map<int, abi::Handle>;
  const auto lock = acquire(Lock::Products);
  abi::Handle& handle = (*handles)[context.ordinal];
  if (handle == nullptr) {
    abi::Handle created = nullptr;
    check_blas(functions.create(&created), "start the library");
    handle = created;
  }
  return handle;
}

int data_type(DType dtype) {
  expect(is_floating(dtype), "the library multiplies floats");
  return dtype == DType::Float32   ? abi::kFloat32
         : dtype == DType::Float64 ? abi::kFloat64
         : dtype == DType::Float16 ? abi::kFloat16
                                   : abi::kBFloat16;
}

uint32_t epilogue_of(const MatrixProduct& product) {
  if (product.activation == Activation::TanhGelu) {
    return product.has_bias ? abi::kBiasGelu : abi::kGelu;
  }
  return product.has_bias ? abi::kBias : abi::kNoEpilogue;
}

/// With a single row or column, both strides may be 1.
bool has_contiguous_rows(const MatrixStrides& strides, const Dim& columns) {
  return strides.column == 1 && (strides.row != 1 || columns == 1);
}

/// The memory of a matrix, read as column-major: its contiguous side comes first.
std::shared_ptr<void> layout_of(DType dtype, int64_t batch, int64_t rows, int64_t columns,
                                const MatrixStrides& strides, bool by_rows) {
  const int64_t inner = by_rows ? columns : rows;
  const int64_t outer = by_rows ? rows : columns;
  const int64_t stride = (by_rows ? strides.row : strides.column).value();
  abi::Handle handle = nullptr;
  check_blas(blas().create_layout(&handle, data_type(dtype), inner, outer,
                                  std::max<int64_t>({stride, inner, 1})));
  std::shared_ptr<void> layout(handle, blas().destroy_layout);
  if (batch > 1) {
    if (batch > INT32_MAX) {
      fail("cuda: cuBLASLt cannot take a batch of {} matrices", batch);
    }
    set(blas().set_layout, layout, abi::kBatchCount, static_cast<int32_t>(batch));
    set(blas().set_layout, layout, abi::kBatchStride, strides.batch.value());
  }
  return layout;
}

uint32_t alignment_of(uint64_t bits) { return 1U << std::countr_zero(bits | kUsefulAlignment); }

std::array<const Dim*, 13> sizes_of(const MatrixProduct& product) {
  return {&product.batch,        &product.rows,        &product.columns,    &product.k,
          &product.left.row,     &product.left.column, &product.left.batch, &product.right.row,
          &product.right.column, &product.right.batch, &product.result.row, &product.result.column,
          &product.result.batch};
}

LruCache<std::shared_ptr<ProductPlan>>& plans() {
  static auto* const instance = new LruCache<std::shared_ptr<ProductPlan>>(kMostPlans, SIZE_MAX);
  return *instance;
}

}  // namespace

std::shared_ptr<ProductPlan> ProductPlan::find(const Context& context, const MatrixProduct& product,
                                               Arguments arguments) {
  Key key;
  key.add(context.ordinal);
  key.add(product.uses_tf32);
  key.add(data_type(product.operand_dtype) | data_type(product.result_dtype) << 8 |
          epilogue_of(product) << 16);
  for (const Dim* size : sizes_of(product)) {
    key.add(size->value());
  }
  for (const abi::Address address : arguments) {
    key.add(alignment_of(address));
  }
  {
    const auto lock = acquire(Lock::Products);
    if (std::shared_ptr<ProductPlan> known = plans().find(key.bytes())) {
      return known;
    }
  }
  auto plan = std::make_shared<ProductPlan>(context, product, arguments);
  const auto lock = acquire(Lock::Products);
  plans().insert(key.bytes(), plan);
  return plan;
}

ProductPlan::ProductPlan(const Context& context, const MatrixProduct& product, Arguments arguments)
    : product_(product), device_(Device::cuda(context.ordinal)), library_(library_for(context)) {
  try {
    describe_to_library(product, arguments);
    choose_algorithm(product, arguments);
  } catch (const Error& refusal) {
    choice_ = {};
    generate(refusal.what());
  }
}

void ProductPlan::generate(std::string_view reason) {
  if (is_debugging(Topic::Cache)) {
    log(fmt::format("cache: generating {}, after \"{}\"", describe(product_), reason));
  }
  generated_ = generate_product(product_, device_);
}

void ProductPlan::describe_to_library(const MatrixProduct& product, Arguments arguments) {
  const bool is_double = product.operand_dtype == DType::Float64;
  abi::Handle operation = nullptr;
  check_blas(blas().create_operation(&operation,
                                     is_double           ? abi::kComputeFloat64
                                     : product.uses_tf32 ? abi::kComputeTf32
                                                         : abi::kComputeFloat32,
                                     is_double ? abi::kFloat64 : abi::kFloat32));
  operation_ = {operation, blas().destroy_operation};
  const bool left_by_rows = has_contiguous_rows(product.left, product.k);
  const bool right_by_rows = has_contiguous_rows(product.right, product.columns);
  const auto set_operation = blas().set_operation;
  set(set_operation, operation_, abi::kTransposeA, right_by_rows ? abi::kAsItIs : abi::kTransposed);
  set(set_operation, operation_, abi::kTransposeB, left_by_rows ? abi::kAsItIs : abi::kTransposed);
  set(set_operation, operation_, abi::kEpilogue, epilogue_of(product));
  if (product.has_bias) {  // the heuristic reads its alignment from here
    set(set_operation, operation_, abi::kBiasPointer, arguments[Bias]);
  }
  const DType dtype = product.operand_dtype;
  const int64_t batch = product.batch.value();
  left_ = layout_of(dtype, batch, product.rows, product.k, product.left, left_by_rows);
  right_ = layout_of(dtype, batch, product.k, product.columns, product.right, right_by_rows);
  result_ =
      layout_of(product.result_dtype, batch, product.rows, product.columns, product.result, true);
}

void ProductPlan::choose_algorithm(const MatrixProduct& product, Arguments arguments) {
  abi::Handle handle = nullptr;
  check_blas(blas().create_preference(&handle));
  const Descriptor preference(handle, blas().destroy_preference);
  const auto prefer = [&](int attribute, auto value) {
    set(blas().set_preference, preference, attribute, value);
  };
  const auto alignment = [&](Argument argument, const MatrixStrides& strides, DType dtype) {
    const int64_t batch_bytes = product.batch > 1 ? strides.batch.value() * size_of(dtype) : 0;
    return alignment_of(arguments[argument] | batch_bytes);
  };
  const uint32_t result_alignment = alignment(Result, product.result, product.result_dtype);
  prefer(abi::kAlignmentA, alignment(Right, product.right, product.operand_dtype));
  prefer(abi::kAlignmentB, alignment(Left, product.left, product.operand_dtype));
  prefer(abi::kAlignmentC, result_alignment);
  prefer(abi::kAlignmentD, product.has_bias
                               ? std::min(result_alignment, alignment_of(arguments[Bias]))
                               : result_alignment);
  prefer(abi::kMostWorkspaceBytes, kMostWorkspaceBytes);
  // The other schemes round the partial sums of a split product to the result's dtype.
  prefer(abi::kReductionSchemes, abi::kReduceInComputeType);

  int found = 0;
  const abi::Status status =
      blas().heuristic(library_, operation_.get(), right_.get(), left_.get(), result_.get(),
                       result_.get(), preference.get(), 1, &choice_, &found);
  check_blas(status == 0 && found == 0 ? abi::kNotSupported : status, "choose an algorithm");
}

bool ProductPlan::is_generated() {
  const std::scoped_lock lock(launching_);
  return generated_.has_value();
}

void ProductPlan::launch(Arguments arguments, abi::Address workspace, abi::Handle stream) {
  std::unique_lock lock(launching_);
  if (!generated_) {
    const abi::Status status = multiply(arguments, workspace, stream);
    if (status != abi::kNotSupported) {
      check_blas(status, "multiply matrices");
      return;
    }
    generate(blas().error_name(status));
  }
  lock.unlock();
  const auto pointer = [&](Argument argument) { return std::bit_cast<void*>(arguments[argument]); };
  const std::array inputs{pointer(Left), pointer(Right),
                          product_.has_bias ? pointer(Bias) : nullptr};
  queue_launches(*generated_, inputs, std::array{pointer(Result)}, {}, {.stream = stream});
}

abi::Status ProductPlan::multiply(Arguments arguments, abi::Address workspace, abi::Handle stream) {
  const bool is_double = product_.operand_dtype == DType::Float64;
  static constexpr std::array<float, 2> kFloats{0, 1};
  static constexpr std::array<double, 2> kDoubles{0, 1};
  const auto number = [=](int value) {
    return is_double ? static_cast<const void*>(&kDoubles[value]) : &kFloats[value];
  };
  const auto pointer = [&](Argument argument) { return std::bit_cast<void*>(arguments[argument]); };
  if (product_.has_bias) {
    set(blas().set_operation, operation_, abi::kBiasPointer, arguments[Bias]);
  }
  return blas().multiply(library_, operation_.get(), number(1), pointer(Right), right_.get(),
                         pointer(Left), left_.get(), number(0), pointer(Result), result_.get(),
                         pointer(Result), result_.get(), &choice_.algorithm,
                         std::bit_cast<void*>(workspace), choice_.workspace_bytes, stream);
}

bool has_library(const Context& context) {
  const CurrentContext current(context);
  try {
    library_for(context);
    return true;
  } catch (const Error& error) {
    if (is_debugging(Topic::Cache)) {
      log(fmt::format("cache: generating this program's products, after \"{}\"", error.what()));
    }
    return false;
  }
}

std::string describe(const MatrixProduct& product) {
  const auto strides = [](const MatrixStrides& of) {
    return fmt::format("[{}, {}, {}]", of.batch, of.row, of.column);
  };
  constexpr std::array kActivations{"", ", gelu"};
  return fmt::format(
      "{0} [{1}, {2}, {3}] * [{1}, {3}, {4}]{5}{6} to {7}, with strides {8}, {9} and {10}",
      product.operand_dtype, product.batch, product.rows, product.k, product.columns,
      product.has_bias ? " + bias" : "", kActivations[static_cast<size_t>(product.activation)],
      product.result_dtype, strides(product.left), strides(product.right), strides(product.result));
}

}  // namespace frit::runtime::cuda
