/// The part of CUDA C++ that frit's kernels use, for the host's compiler. A standard header would
/// take longer to compile than the kernel. The simulator puts hooks.h and this text before each
/// source.

#define __global__
#define __device__
#define __shared__
#define __forceinline__ inline
#define __launch_bounds__(...)

#define UNCHECKED inline __attribute__((no_sanitize_address, no_sanitize_undefined))

struct Position {
  unsigned x;
};
extern Position threadIdx asm("simulator_thread");
extern Position blockIdx asm("simulator_block");

struct alignas(8) uint2 {
  unsigned x, y;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
UNCHECKED uint2 make_uint2(unsigned x, unsigned y) { return {x, y}; }
UNCHECKED uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) { return {x, y, z, w}; }

#define BIT_CAST(name, To, From) \
  UNCHECKED To name(From value) { return __builtin_bit_cast(To, value); }
BIT_CAST(__uint_as_float, float, unsigned)
BIT_CAST(__float_as_uint, unsigned, float)
BIT_CAST(__int_as_float, float, int)
BIT_CAST(__float_as_int, int, float)
BIT_CAST(__longlong_as_double, double, long long)
BIT_CAST(__double_as_longlong, long long, double)

#define __syncthreads simulator_barrier
#define __assertfail(message, ...) simulator_assertion(message)

#define SHUFFLE(Type, Bits)                                                                 \
  UNCHECKED Type shuffle_at(int site, unsigned mask, Type value, int lane) {                \
    const Bits bits = simulator_shuffle(mask, __builtin_bit_cast(Bits, value), lane, site); \
    return __builtin_bit_cast(Type, bits);                                                  \
  }
SHUFFLE(int, unsigned)
SHUFFLE(float, unsigned)
SHUFFLE(long long, unsigned long long)
SHUFFLE(double, unsigned long long)
#define __shfl_sync(...) shuffle_at(__COUNTER__, __VA_ARGS__)

#define COPY_ASYNC simulator_copy_async
#define AWAIT_COPIES simulator_await_copies

UNCHECKED void load_matrices_at(int site, const char* order, int& a, int& b, int& c, int& d,
                                const void* row) {
  int words[4];
  simulator_load_matrices(order, words, row, site);
  a = words[0], b = words[1], c = words[2], d = words[3];
}
#define LOAD_MATRICES(...) load_matrices_at(__COUNTER__, __VA_ARGS__)

template <typename Sum>
UNCHECKED void mma_at(int site, const char* name, const char*, Sum& s0, Sum& s1, Sum& s2, Sum& s3,
                      int a0, int a1, int a2, int a3, int b0, int b1) {
  struct {
    Sum sums[4];
    int operands[6];
  } words{{s0, s1, s2, s3}, {a0, a1, a2, a3, b0, b1}};
  simulator_mma(name, &words, site);
  s0 = words.sums[0], s1 = words.sums[1], s2 = words.sums[2], s3 = words.sums[3];
}
#define MMA(...) mma_at(__COUNTER__, __VA_ARGS__)

#define ATOMIC_ADD(Type)                                \
  UNCHECKED Type atomicAdd(Type* address, Type value) { \
    simulator_atomic(address, sizeof(Type));            \
    const Type old = *address;                          \
    *address = old + value;                             \
    return old;                                         \
  }
ATOMIC_ADD(int)
ATOMIC_ADD(unsigned long long)
ATOMIC_ADD(double)

/// In global memory, a GPU takes subnormal operands and results for zeros.
UNCHECKED float flushed(float x) { return __builtin_fabsf(x) < 0x1p-126F ? x * 0 : x; }
UNCHECKED float atomicAdd(float* address, float value) {
  simulator_atomic(address, sizeof(float));
  const float old = *address;
  *address = flushed(flushed(old) + flushed(value));
  return old;
}

#define ATOMIC_CAS(Type)                                               \
  UNCHECKED Type atomicCAS(Type* address, Type expected, Type value) { \
    simulator_atomic(address, sizeof(Type));                           \
    const Type old = *address;                                         \
    *address = old == expected ? value : old;                          \
    return old;                                                        \
  }
ATOMIC_CAS(unsigned short)
ATOMIC_CAS(unsigned)
ATOMIC_CAS(unsigned long long)

#define UNARY(name)                \
  extern "C" float name##f(float); \
  extern "C" double name(double);
#define BINARY(name)                      \
  extern "C" float name##f(float, float); \
  extern "C" double name(double, double);
// clang-format off
UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(rint) UNARY(sqrt)
UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log10) UNARY(log1p)
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan)
UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh)
UNARY(erf) UNARY(erfc) UNARY(lgamma)
BINARY(pow) BINARY(atan2) BINARY(hypot) BINARY(fmod) BINARY(copysign) BINARY(fmin) BINARY(fmax)
extern "C" float fmaf(float, float, float);
extern "C" double fma(double, double, double);
// clang-format on
