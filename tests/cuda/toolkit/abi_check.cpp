// Checks runtime/cuda/abi.h against the CUDA toolkit's headers. To compile is to pass.

#include <cublasLt.h>
#include <cuda.h>
#include <nvrtc.h>
#if __has_include(<nccl.h>)
#include <nccl.h>
#endif

#include <cstddef>
#include <string_view>
#include <type_traits>

#include "runtime/cuda/abi.h"

namespace frit::runtime::cuda::abi {
namespace {

/// The type that abi.h uses for one of the toolkit's: int for an enum, and void for what a handle
/// points at. A struct with no row here must be opaque, or no declaration can match.
template <typename T>
struct Ours {
  using Type = std::conditional_t<std::is_enum_v<T> && sizeof(T) == sizeof(int), int, T>;
};
template <typename T>
using OursFor = typename Ours<T>::Type;

template <typename T>
concept Opaque = std::is_void_v<T> || !requires { sizeof(T); } ||
                 std::is_same_v<T, cublasLtMatmulDescOpaque_t> ||
                 std::is_same_v<T, cublasLtMatrixLayoutOpaque_t> ||
                 std::is_same_v<T, cublasLtMatmulPreferenceOpaque_t>;

template <Opaque T>
struct Ours<T> {
  using Type = void;
};
template <typename T>
struct Ours<T*> {
  using Pointee = OursFor<std::remove_const_t<T>>;
  using Type = std::conditional_t<std::is_const_v<T>, const Pointee, Pointee>*;
};
template <typename Result, typename... Parameters>
struct Ours<Result (*)(Parameters...)> {
  using Type = OursFor<Result> (*)(OursFor<Parameters>...);
};
template <>
struct Ours<CUmemPoolProps> {
  using Type = PoolProperties;
};
template <>
struct Ours<CUDA_KERNEL_NODE_PARAMS_v2> {
  using Type = KernelNode;
};
template <>
struct Ours<cublasLtMatmulAlgo_t> {
  using Type = Algorithm;
};
template <>
struct Ours<cublasLtMatmulHeuristicResult_t> {
  using Type = HeuristicResult;
};

/// The headers rename a function when they give it a new version, and the old name then has the old
/// signature. CUDA 12.8 did so for one whose signature stayed, and older drivers lack its new name.
constexpr bool is_current(std::string_view symbol, std::string_view expanded) {
  return symbol == expanded || symbol == "cuEventElapsedTime";
}

#define FRIT_TEXT(symbol) #symbol
#define FRIT_CHECK_FUNCTION(name, symbol, Result, ...)                                  \
  static_assert(std::is_same_v<OursFor<decltype(&(symbol))>, Result (*)(__VA_ARGS__)>); \
  static_assert(is_current(#symbol, FRIT_TEXT(symbol)));
FRIT_CUDA_DRIVER_FUNCTIONS(FRIT_CHECK_FUNCTION)
FRIT_NVRTC_FUNCTIONS(FRIT_CHECK_FUNCTION)
FRIT_CUBLASLT_FUNCTIONS(FRIT_CHECK_FUNCTION)

#define FRIT_CHECK_CONSTANT(name, original, value) \
  static_assert((name) == static_cast<int>(original));
FRIT_CUDA_CONSTANTS(FRIT_CHECK_CONSTANT)

#ifdef NCCL_VERSION_CODE
template <>
struct Ours<ncclUniqueId> {
  using Type = UniqueId;
};
FRIT_NCCL_FUNCTIONS(FRIT_CHECK_FUNCTION)
FRIT_NCCL_CONSTANTS(FRIT_CHECK_CONSTANT)
static_assert(ncclSuccess == 0 && sizeof(ncclUniqueId) == sizeof(UniqueId));
#endif

static_assert(CUDA_SUCCESS == 0 && NVRTC_SUCCESS == 0 && CUBLAS_STATUS_SUCCESS == 0);

template <typename Theirs>
constexpr bool kHasSameSize =
    sizeof(Theirs) == sizeof(OursFor<Theirs>) && alignof(Theirs) == alignof(OursFor<Theirs>);
static_assert(kHasSameSize<CUmemPoolProps> && kHasSameSize<CUDA_KERNEL_NODE_PARAMS_v2> &&
              kHasSameSize<cublasLtMatmulAlgo_t> && kHasSameSize<cublasLtMatmulHeuristicResult_t>);

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a type and its members
#define FRIT_CHECK_FIELD(Theirs, theirs, ours)                                 \
  static_assert(offsetof(Theirs, theirs) == offsetof(OursFor<Theirs>, ours) && \
                sizeof(Theirs{}.theirs) == sizeof(OursFor<Theirs>{}.ours))
// NOLINTEND(bugprone-macro-parentheses)
FRIT_CHECK_FIELD(CUmemPoolProps, allocType, allocation_type);
FRIT_CHECK_FIELD(CUmemPoolProps, handleTypes, handle_types);
FRIT_CHECK_FIELD(CUmemPoolProps, location.type, location_type);
FRIT_CHECK_FIELD(CUmemPoolProps, location.id, location_id);
FRIT_CHECK_FIELD(CUDA_KERNEL_NODE_PARAMS_v2, sharedMemBytes, shared_bytes);
FRIT_CHECK_FIELD(CUDA_KERNEL_NODE_PARAMS_v2, kernelParams, parameters);
static_assert(offsetof(CUDA_KERNEL_NODE_PARAMS_v2, ctx) == offsetof(KernelNode, context));
static_assert(offsetof(CUDA_KERNEL_NODE_PARAMS_v2, gridDimX) == offsetof(KernelNode, grid) &&
              offsetof(CUDA_KERNEL_NODE_PARAMS_v2, blockDimX) == offsetof(KernelNode, block));
FRIT_CHECK_FIELD(cublasLtMatmulHeuristicResult_t, algo, algorithm);
FRIT_CHECK_FIELD(cublasLtMatmulHeuristicResult_t, workspaceSize, workspace_bytes);
FRIT_CHECK_FIELD(cublasLtMatmulHeuristicResult_t, state, state);

}  // namespace
}  // namespace frit::runtime::cuda::abi
