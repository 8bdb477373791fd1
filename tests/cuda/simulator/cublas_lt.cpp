/// cuBLASLt's entry points. The one algorithm relies on all that its caller promises: the
/// alignments and the workspace.

#include <bit>
#include <cstring>

#include "entry_points.h"
#include "product.h"

using namespace frit::simulator;

namespace {

constexpr Status kInvalidValue = 7;
constexpr Status kExecutionFailed = 13;

constexpr uint32_t kUsualAlignment = 256;
constexpr uint64_t kWantedWorkspaceBytes = 4096;

struct Library {
  Device* device = nullptr;
};

struct Preference {
  uint64_t workspace_bytes = 0;
  uint32_t reduction_schemes = 7;
  std::array<uint32_t, 4> alignments{kUsualAlignment, kUsualAlignment, kUsualAlignment,
                                     kUsualAlignment};
};

/// What the heuristic hides in an algorithm.
struct Choice {
  Preference promised;
  uint64_t bias_alignment = 0;
};

Status call(const Work& body) {
  const Code code = guarded(body);
  return code == Code::Success                                       ? 0
         : code == Code::InvalidValue || code == Code::InvalidHandle ? kInvalidValue
         : code == Code::NotFound                                    ? kNotSupported
                                                                     : kExecutionFailed;
}

template <typename Field>
void assign(Field& field, const void* value, size_t bytes) {
  require(bytes == sizeof(Field), Code::InvalidValue, "an attribute has the wrong size");
  std::memcpy(&field, value, bytes);
}

[[noreturn]] void refuse_attribute() {
  throw Fault{Code::InvalidValue, "the attribute is not simulated"};
}

Product product_of(Handle library, Handle operation, const std::array<Handle, 4>& layouts) {
  require(Handles<Library>::get(library).device == &current_device(), Code::InvalidValue,
          "the library's handle is another context's");
  Product product{Handles<Operation>::get(operation)};
  for (size_t i = 0; i < layouts.size(); ++i) {
    product.layouts[i] = Handles<Layout>::get(layouts[i]);
  }
  check_sizes(product);
  require(is_supported(product), Code::NotFound, "no algorithm has these types and this epilogue");
  return product;
}

void check_alignments(const Product& product, const Choice& choice) {
  for (size_t i = 0; i < product.addresses.size(); ++i) {
    const uint64_t least = element_bytes(product.layouts[i].type);
    require(product.addresses[i] % std::max<uint64_t>(choice.promised.alignments[i], least) == 0,
            Code::MisalignedAddress, "a matrix is less aligned than the heuristic was told");
  }
  require((product.operation.epilogue & kBias) == 0 ||
              product.operation.bias % choice.bias_alignment == 0,
          Code::MisalignedAddress, "the bias is less aligned than the one that the heuristic saw");
}

double scale_at(const void* scale, const Operation& operation) {
  return operation.scale_type == kFloat64 ? *static_cast<const double*>(scale)
                                          : *static_cast<const float*>(scale);
}

}  // namespace

const char* cublasLtGetStatusName(Status status) {
  return with_last_fault(status == kInvalidValue   ? "CUBLAS_STATUS_INVALID_VALUE"
                         : status == kNotSupported ? "CUBLAS_STATUS_NOT_SUPPORTED"
                                                   : "CUBLAS_STATUS_EXECUTION_FAILED");
}

Status cublasLtCreate(Handle* library) {
  return call([&] {
    current_device().begin_unsafe_call();
    *library = Handles<Library>::add({&current_device()});
  });
}

Status cublasLtMatmulDescCreate(Handle* operation, int compute_type, int scale_type) {
  return call([&] { *operation = Handles<Operation>::add({compute_type, scale_type}); });
}

Status cublasLtMatmulDescDestroy(Handle operation) {
  return call([&] { Handles<Operation>::remove(operation); });
}

Status cublasLtMatmulDescSetAttribute(Handle handle, int attribute, const void* value,
                                      size_t bytes) {
  return call([&] {
    Operation& operation = Handles<Operation>::get(handle);
    switch (attribute) {
      case kTransposeA:
        return assign(operation.transposes_a, value, bytes);
      case kTransposeB:
        return assign(operation.transposes_b, value, bytes);
      case kEpilogue:
        return assign(operation.epilogue, value, bytes);
      case kBiasPointer:
        return assign(operation.bias, value, bytes);
      default:
        refuse_attribute();
    }
  });
}

Status cublasLtMatrixLayoutCreate(Handle* layout, int type, uint64_t rows, uint64_t columns,
                                  int64_t leading) {
  return call([&] {
    require(type == kFloat16 || type == kBFloat16 || type == kFloat32 || type == kFloat64,
            Code::InvalidValue, "the type is not simulated");
    *layout = Handles<Layout>::add(
        {type, static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading});
  });
}

Status cublasLtMatrixLayoutDestroy(Handle layout) {
  return call([&] { Handles<Layout>::remove(layout); });
}

Status cublasLtMatrixLayoutSetAttribute(Handle handle, int attribute, const void* value,
                                        size_t bytes) {
  return call([&] {
    Layout& layout = Handles<Layout>::get(handle);
    switch (attribute) {
      case kBatchCount:
        return assign(layout.batch, value, bytes);
      case kBatchStride:
        return assign(layout.batch_stride, value, bytes);
      default:
        refuse_attribute();
    }
  });
}

Status cublasLtMatmulPreferenceCreate(Handle* preference) {
  return call([&] { *preference = Handles<Preference>::add({}); });
}

Status cublasLtMatmulPreferenceDestroy(Handle preference) {
  return call([&] { Handles<Preference>::remove(preference); });
}

Status cublasLtMatmulPreferenceSetAttribute(Handle handle, int attribute, const void* value,
                                            size_t bytes) {
  return call([&] {
    Preference& preference = Handles<Preference>::get(handle);
    switch (attribute) {
      case kMostWorkspaceBytes:
        return assign(preference.workspace_bytes, value, bytes);
      case kReductionSchemes:
        return assign(preference.reduction_schemes, value, bytes);
      case kAlignmentA:
      case kAlignmentB:
      case kAlignmentC:
      case kAlignmentD:
        return assign(preference.alignments[attribute - kAlignmentA], value, bytes);
      default:
        refuse_attribute();
    }
  });
}

Status cublasLtMatmulAlgoGetHeuristic(Handle library, Handle operation, Handle a, Handle b,
                                      Handle c, Handle d, Handle preference, int wanted,
                                      HeuristicResult* results, int* found) {
  return call([&] {
    *found = 0;
    require(wanted > 0, Code::InvalidValue, "no algorithm is asked for");
    require(controls().refusal != Controls::Refusal::Heuristic, Code::NotFound,
            "it is told to refuse");
    const Product product = product_of(library, operation, {a, b, c, d});
    Choice choice{Handles<Preference>::get(preference)};
    choice.promised.workspace_bytes =
        std::min(choice.promised.workspace_bytes, kWantedWorkspaceBytes);
    choice.bias_alignment = uint64_t{1}
                            << std::countr_zero(product.operation.bias | kUsualAlignment);
    *results = {.workspace_bytes = choice.promised.workspace_bytes};
    std::memcpy(results->algorithm.opaque.data(), &choice, sizeof(choice));
    *found = 1;
  });
}

Status cublasLtMatmul(Handle library, Handle operation, const void* alpha, const void* a,
                      Handle a_layout, const void* b, Handle b_layout, const void* beta,
                      const void* c, Handle c_layout, void* d, Handle d_layout,
                      const Algorithm* algorithm, void* workspace, size_t workspace_bytes,
                      Handle stream) {
  return call([&] {
    require(controls().refusal != Controls::Refusal::Multiply, Code::NotFound,
            "it is told to refuse");
    const auto address_of = [](const void* pointer) { return reinterpret_cast<Address>(pointer); };
    Product product = product_of(library, operation, {a_layout, b_layout, c_layout, d_layout});
    product.addresses = {address_of(a), address_of(b), address_of(c), address_of(d)};
    product.alpha = scale_at(alpha, product.operation);
    product.beta = scale_at(beta, product.operation);

    Choice choice{.bias_alignment = kUsualAlignment};
    if (algorithm != nullptr) {
      std::memcpy(static_cast<void*>(&choice), algorithm->opaque.data(), sizeof(choice));
    }
    require(choice.bias_alignment != 0, Code::InvalidValue, "the algorithm is not the heuristic's");
    check_alignments(product, choice);
    const size_t used = choice.promised.workspace_bytes;
    require(used <= workspace_bytes && address_of(workspace) % kUsualAlignment == 0,
            Code::InvalidValue, "the workspace is too small or not aligned to 256 bytes");

    ++controls().library_products;
    Device& device = current_device();
    device.enqueue(device.stream(stream), [=, &device] {
      if (used != 0) {
        device.bytes_at(address_of(workspace), workspace_bytes);
        std::memset(device.bytes_at(address_of(workspace), used), 0xff, used);
      }
      multiply(product, device);
      ++device.microseconds;
    });
  });
}
