/// All that frit uses of the CUDA driver, NVRTC, cuBLASLt and NCCL, declared here so that it builds
/// without the toolkit. tests/cuda/toolkit/abi_check.cpp checks each line against the real headers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace frit::runtime::cuda::abi {

/// Every library returns 0 for success.
using Status = int;
/// A context, stream, module, function, event, graph, node, pool, program or descriptor.
using Handle = void*;
using Address = unsigned long long;

struct PoolProperties {
  int allocation_type = 0;
  int handle_types = 0;
  int location_type = 0;
  int location_id = 0;
  std::array<uint64_t, 9> defaults = {};
};

struct KernelNode {
  Handle function = nullptr;
  std::array<unsigned, 3> grid = {};
  std::array<unsigned, 3> block = {};
  unsigned shared_bytes = 0;
  void** parameters = nullptr;
  void** extra = nullptr;
  Handle kernel = nullptr;
  Handle context = nullptr;
};

struct Algorithm {
  std::array<uint64_t, 8> opaque = {};
};

struct HeuristicResult {
  Algorithm algorithm;
  size_t workspace_bytes = 0;
  Status state = 0;
  float waves = 0;
  std::array<int, 4> reserved = {};
};

struct UniqueId {
  std::array<char, 128> bytes = {};
};

// Each row: frit's name, the exported name, the result and the parameters.

#define FRIT_CUDA_DRIVER_FUNCTIONS(X)                                                            \
  X(init, cuInit, Status, unsigned)                                                              \
  X(version, cuDriverGetVersion, Status, int*)                                                   \
  X(error_name, cuGetErrorName, Status, Status, const char**)                                    \
  X(device_count, cuDeviceGetCount, Status, int*)                                                \
  X(device, cuDeviceGet, Status, int*, int)                                                      \
  X(device_attribute, cuDeviceGetAttribute, Status, int*, int, int)                              \
  X(retain_primary_context, cuDevicePrimaryCtxRetain, Status, Handle*, int)                      \
  X(current_context, cuCtxGetCurrent, Status, Handle*)                                           \
  X(set_current_context, cuCtxSetCurrent, Status, Handle)                                        \
  X(synchronize_context, cuCtxSynchronize, Status, void)                                         \
  X(synchronize_stream, cuStreamSynchronize, Status, Handle)                                     \
  X(capture_status, cuStreamIsCapturing, Status, Handle, int*)                                   \
  X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, Status, int*)                      \
  X(create_pool, cuMemPoolCreate, Status, Handle*, const PoolProperties*)                        \
  X(set_pool_attribute, cuMemPoolSetAttribute, Status, Handle, int, void*)                       \
  X(trim_pool, cuMemPoolTrimTo, Status, Handle, size_t)                                          \
  X(allocate, cuMemAllocFromPoolAsync, Status, Address*, size_t, Handle, Handle)                 \
  X(free, cuMemFreeAsync, Status, Address, Handle)                                               \
  X(allocate_unpooled, cuMemAlloc_v2, Status, Address*, size_t)                                  \
  X(free_unpooled, cuMemFree_v2, Status, Address)                                                \
  X(fill, cuMemsetD8Async, Status, Address, unsigned char, size_t, Handle)                       \
  X(upload, cuMemcpyHtoD_v2, Status, Address, const void*, size_t)                               \
  X(download, cuMemcpyDtoHAsync_v2, Status, void*, Address, size_t, Handle)                      \
  X(copy, cuMemcpyDtoDAsync_v2, Status, Address, Address, size_t, Handle)                        \
  X(copy_to_peer, cuMemcpyPeer, Status, Address, Handle, Address, Handle, size_t)                \
  X(load_module, cuModuleLoadData, Status, Handle*, const void*)                                 \
  X(unload_module, cuModuleUnload, Status, Handle)                                               \
  X(find_function, cuModuleGetFunction, Status, Handle*, Handle, const char*)                    \
  X(set_function_attribute, cuFuncSetAttribute, Status, Handle, int, int)                        \
  X(launch, cuLaunchKernel, Status, Handle, unsigned, unsigned, unsigned, unsigned, unsigned,    \
    unsigned, unsigned, Handle, void**, void**)                                                  \
  X(create_stream, cuStreamCreate, Status, Handle*, unsigned)                                    \
  X(destroy_stream, cuStreamDestroy_v2, Status, Handle)                                          \
  X(begin_capture, cuStreamBeginCapture_v2, Status, Handle, int)                                 \
  X(end_capture, cuStreamEndCapture, Status, Handle, Handle*)                                    \
  X(create_graph, cuGraphCreate, Status, Handle*, unsigned)                                      \
  X(destroy_graph, cuGraphDestroy, Status, Handle)                                               \
  X(add_kernel, cuGraphAddKernelNode_v2, Status, Handle*, Handle, const Handle*, size_t,         \
    const KernelNode*)                                                                           \
  X(add_child, cuGraphAddChildGraphNode, Status, Handle*, Handle, const Handle*, size_t, Handle) \
  X(instantiate, cuGraphInstantiateWithFlags, Status, Handle*, Handle, unsigned long long)       \
  X(destroy_executable, cuGraphExecDestroy, Status, Handle)                                      \
  X(set_kernel, cuGraphExecKernelNodeSetParams_v2, Status, Handle, Handle, const KernelNode*)    \
  X(set_child, cuGraphExecChildGraphNodeSetParams, Status, Handle, Handle, Handle)               \
  X(launch_graph, cuGraphLaunch, Status, Handle, Handle)                                         \
  X(create_event, cuEventCreate, Status, Handle*, unsigned)                                      \
  X(destroy_event, cuEventDestroy_v2, Status, Handle)                                            \
  X(record_event, cuEventRecord, Status, Handle, Handle)                                         \
  X(elapsed_time, cuEventElapsedTime, Status, float*, Handle, Handle)

#define FRIT_NVRTC_FUNCTIONS(X)                                                         \
  X(version, nvrtcVersion, Status, int*, int*)                                          \
  X(architecture_count, nvrtcGetNumSupportedArchs, Status, int*)                        \
  X(architectures, nvrtcGetSupportedArchs, Status, int*)                                \
  X(error_name, nvrtcGetErrorString, const char*, Status)                               \
  X(create_program, nvrtcCreateProgram, Status, Handle*, const char*, const char*, int, \
    const char* const*, const char* const*)                                             \
  X(destroy_program, nvrtcDestroyProgram, Status, Handle*)                              \
  X(compile, nvrtcCompileProgram, Status, Handle, int, const char* const*)              \
  X(log_size, nvrtcGetProgramLogSize, Status, Handle, size_t*)                          \
  X(log, nvrtcGetProgramLog, Status, Handle, char*)                                     \
  X(ptx_size, nvrtcGetPTXSize, Status, Handle, size_t*)                                 \
  X(ptx, nvrtcGetPTX, Status, Handle, char*)                                            \
  X(cubin_size, nvrtcGetCUBINSize, Status, Handle, size_t*)                             \
  X(cubin, nvrtcGetCUBIN, Status, Handle, char*)

#define FRIT_CUBLASLT_FUNCTIONS(X)                                                                 \
  X(error_name, cublasLtGetStatusName, const char*, Status)                                        \
  X(create, cublasLtCreate, Status, Handle*)                                                       \
  X(create_operation, cublasLtMatmulDescCreate, Status, Handle*, int, int)                         \
  X(destroy_operation, cublasLtMatmulDescDestroy, Status, Handle)                                  \
  X(set_operation, cublasLtMatmulDescSetAttribute, Status, Handle, int, const void*, size_t)       \
  X(create_layout, cublasLtMatrixLayoutCreate, Status, Handle*, int, uint64_t, uint64_t, int64_t)  \
  X(destroy_layout, cublasLtMatrixLayoutDestroy, Status, Handle)                                   \
  X(set_layout, cublasLtMatrixLayoutSetAttribute, Status, Handle, int, const void*, size_t)        \
  X(create_preference, cublasLtMatmulPreferenceCreate, Status, Handle*)                            \
  X(destroy_preference, cublasLtMatmulPreferenceDestroy, Status, Handle)                           \
  X(set_preference, cublasLtMatmulPreferenceSetAttribute, Status, Handle, int, const void*,        \
    size_t)                                                                                        \
  X(heuristic, cublasLtMatmulAlgoGetHeuristic, Status, Handle, Handle, Handle, Handle, Handle,     \
    Handle, Handle, int, HeuristicResult*, int*)                                                   \
  X(multiply, cublasLtMatmul, Status, Handle, Handle, const void*, const void*, Handle,            \
    const void*, Handle, const void*, const void*, Handle, void*, Handle, const Algorithm*, void*, \
    size_t, Handle)

#define FRIT_NCCL_FUNCTIONS(X)                                                               \
  X(error_name, ncclGetErrorString, const char*, Status)                                     \
  X(unique_id, ncclGetUniqueId, Status, UniqueId*)                                           \
  X(join, ncclCommInitRank, Status, Handle*, int, UniqueId, int)                             \
  X(begin_group, ncclGroupStart, Status, void)                                               \
  X(end_group, ncclGroupEnd, Status, void)                                                   \
  X(all_reduce, ncclAllReduce, Status, const void*, void*, size_t, int, int, Handle, Handle) \
  X(send, ncclSend, Status, const void*, size_t, int, int, Handle, Handle)                   \
  X(receive, ncclRecv, Status, void*, size_t, int, int, Handle, Handle)

// Each row: frit's name, the toolkit's name and the value.

#define FRIT_CUDA_CONSTANTS(X)                                                   \
  X(kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY, 2)                                   \
  X(kImplicitCapture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906)                   \
  X(kMultiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)              \
  X(kL2Bytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 38)                             \
  X(kResidentThreads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 39)    \
  X(kMajorCapability, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)          \
  X(kMinorCapability, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)          \
  X(kMostSharedBytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97) \
  X(kHasPools, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 115)                  \
  X(kNotCapturing, CU_STREAM_CAPTURE_STATUS_NONE, 0)                             \
  X(kNonBlocking, CU_STREAM_NON_BLOCKING, 1)                                     \
  X(kRelaxedCapture, CU_STREAM_CAPTURE_MODE_RELAXED, 2)                          \
  X(kDynamicSharedBytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)     \
  X(kPinnedAllocation, CU_MEM_ALLOCATION_TYPE_PINNED, 1)                         \
  X(kDeviceLocation, CU_MEM_LOCATION_TYPE_DEVICE, 1)                             \
  X(kReleaseThreshold, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, 4)                     \
  X(kTimedEvent, CU_EVENT_DEFAULT, 0)                                            \
  X(kInvalidOption, NVRTC_ERROR_INVALID_OPTION, 5)                               \
  X(kBadSource, NVRTC_ERROR_COMPILATION, 6)                                      \
  X(kNotSupported, CUBLAS_STATUS_NOT_SUPPORTED, 15)                              \
  X(kFloat32, CUDA_R_32F, 0)                                                     \
  X(kFloat64, CUDA_R_64F, 1)                                                     \
  X(kFloat16, CUDA_R_16F, 2)                                                     \
  X(kBFloat16, CUDA_R_16BF, 14)                                                  \
  X(kComputeFloat32, CUBLAS_COMPUTE_32F, 68)                                     \
  X(kComputeTf32, CUBLAS_COMPUTE_32F_FAST_TF32, 77)                              \
  X(kComputeFloat64, CUBLAS_COMPUTE_64F, 70)                                     \
  X(kAsItIs, CUBLAS_OP_N, 0)                                                     \
  X(kTransposed, CUBLAS_OP_T, 1)                                                 \
  X(kTransposeA, CUBLASLT_MATMUL_DESC_TRANSA, 3)                                 \
  X(kTransposeB, CUBLASLT_MATMUL_DESC_TRANSB, 4)                                 \
  X(kEpilogue, CUBLASLT_MATMUL_DESC_EPILOGUE, 7)                                 \
  X(kBiasPointer, CUBLASLT_MATMUL_DESC_BIAS_POINTER, 8)                          \
  X(kNoEpilogue, CUBLASLT_EPILOGUE_DEFAULT, 1)                                   \
  X(kRelu, CUBLASLT_EPILOGUE_RELU, 2)                                            \
  X(kBias, CUBLASLT_EPILOGUE_BIAS, 4)                                            \
  X(kBiasRelu, CUBLASLT_EPILOGUE_RELU_BIAS, 6)                                   \
  X(kGelu, CUBLASLT_EPILOGUE_GELU, 32)                                           \
  X(kBiasGelu, CUBLASLT_EPILOGUE_GELU_BIAS, 36)                                  \
  X(kBatchCount, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 5)                          \
  X(kBatchStride, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 6)                \
  X(kMostWorkspaceBytes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 1)            \
  X(kReductionSchemes, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, 3)            \
  X(kReduceInComputeType, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, 2)             \
  X(kAlignmentA, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 5)                  \
  X(kAlignmentB, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 6)                  \
  X(kAlignmentC, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 7)                  \
  X(kAlignmentD, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 8)

#define FRIT_NCCL_CONSTANTS(X)    \
  X(kNcclSum, ncclSum, 0)         \
  X(kNcclByte, ncclUint8, 1)      \
  X(kNcclInt32, ncclInt32, 2)     \
  X(kNcclInt64, ncclInt64, 4)     \
  X(kNcclFloat32, ncclFloat32, 7) \
  X(kNcclFloat64, ncclFloat64, 8)

#define FRIT_DEFINE_CONSTANT(name, original, value) inline constexpr int name = value;
FRIT_CUDA_CONSTANTS(FRIT_DEFINE_CONSTANT)
FRIT_NCCL_CONSTANTS(FRIT_DEFINE_CONSTANT)
#undef FRIT_DEFINE_CONSTANT

// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name
#define FRIT_DECLARE_FUNCTION(name, symbol, Result, ...) Result (*name)(__VA_ARGS__) = nullptr;
struct Driver {
  FRIT_CUDA_DRIVER_FUNCTIONS(FRIT_DECLARE_FUNCTION)
};
struct Nvrtc {
  FRIT_NVRTC_FUNCTIONS(FRIT_DECLARE_FUNCTION)
};
struct BlasLt {
  FRIT_CUBLASLT_FUNCTIONS(FRIT_DECLARE_FUNCTION)
};
struct Nccl {
  FRIT_NCCL_FUNCTIONS(FRIT_DECLARE_FUNCTION)
};
#undef FRIT_DECLARE_FUNCTION

}  // namespace frit::runtime::cuda::abi
