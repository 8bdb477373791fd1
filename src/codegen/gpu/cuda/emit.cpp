#include "codegen/gpu/cuda/emit.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "codegen/gpu/cuda/accesses.h"
#include "codegen/gpu/cuda/values.h"
#include "graph/ir/fail.h"
#include "schedule/target.h"

namespace frit::codegen::cuda {
namespace {

/// The toolkit's headers have these, but NVRTC does not come with them.
constexpr std::string_view kHalfConversions = R"(#ifdef __CUDA_ARCH__
__device__ __forceinline__ float half_to_float(short half) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
  return value;
}
__device__ __forceinline__ short float_to_half(float value) {
  short half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
  return half;
}
__device__ __forceinline__ short float_to_bfloat(float value) {
  short half;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(half) : "f"(value));
  return half;
}
#endif

)";

constexpr std::string_view kTensorCoreInstructions =
    R"(#define SWIZZLE(byte, row, words) ((byte) ^ (int)((unsigned)(byte) / row & words))
#ifdef __CUDA_ARCH__
#define SHARED(pointer) "r"((unsigned)__cvta_generic_to_shared(pointer))
#define COPY_ASYNC(to, from, bytes) \
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::SHARED(to), "l"(from), "r"(bytes))
#define AWAIT_COPIES() asm volatile("cp.async.wait_all;" ::: "memory")
#define LOAD_MATRICES(order, a, b, c, d, row) \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" order ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : SHARED(row) : "memory")
#define MMA(name, sum, s0, s1, s2, s3, a0, a1, a2, a3, b0, b1) \
  asm volatile(name " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : sum(s0), sum(s1), sum(s2), sum(s3) \
               : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1))
__device__ __forceinline__ int to_tf32(int bits) {
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__int_as_float(bits)));
  return bits;
}
#endif

)";

class Emitter {
 public:
  Emitter(const Kernel& kernel, Pointers pointers)
      : kernel_(kernel),
        values_(kernel),
        pointers_(pointers),
        has_panels_(std::ranges::any_of(kernel.buffers, [](const BufferDeclaration& buffer) {
          return buffer.panel_pitch != 0;
        })) {}

  std::string emit() && {
    emit_region(0);
    const std::string head =
        fmt::format("extern \"C\" __global__ void __launch_bounds__({}) {}({}) {{\n",
                    kernel_.threads, kEntryPoint, fmt::join(parameters(), ","));
    return std::string(converts_halves_ ? kHalfConversions : "") +
           std::string(has_panels_ ? kTensorCoreInstructions : "") + head + scratch_buffers() +
           body_ + "}\n";
  }

 private:
  /// A buffer that is both read and written may pass values between threads, so it is not
  /// restricted: the compiler could move its accesses across a barrier.
  std::vector<std::string> parameters() const {
    std::vector<std::string> list;
    for (int id = 0; id < std::ssize(kernel_.buffers); ++id) {
      const BufferDeclaration& buffer = kernel_.buffers[id];
      if (buffer.argument != BufferDeclaration::kScratch) {
        list.push_back(fmt::format("\n    {} b{}",
                                   buffer.by_value          ? "unsigned long long"
                                   : !written_.contains(id) ? "const char* __restrict__"
                                                            : "char*",
                                   id));
      }
    }
    if (kernel_.has_global_scratch) {
      list.insert(list.end(),
                  {"\n    char* all_scratch", "\n    unsigned long long scratch_bytes"});
    }
    return list;
  }

  std::string scratch_buffers() const {
    std::string text;
    for (const int id : written_) {
      const BufferDeclaration& buffer = kernel_.buffers[id];
      if (buffer.argument == BufferDeclaration::kScratch) {
        text +=
            fmt::format("  char* const b{} = scratch + {};\n", id,
                        buffer.offset_buffer == kNone ? fmt::to_string(buffer.byte_offset)
                                                      : fmt::format("b{}", buffer.offset_buffer));
      }
    }
    return text.empty() ? text
                        : fmt::format(
                              "  extern __shared__ uint4 shared_memory[];\n"
                              "  char* const scratch = {}(char*)shared_memory;\n{}",
                              kernel_.has_global_scratch
                                  ? "all_scratch ? all_scratch + blockIdx.x * scratch_bytes : "
                                  : "",
                              text);
  }

  template <typename... Arguments>
  void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    body_.append(2 * depth_, ' ');
    body_ += fmt::format(format, std::forward<Arguments>(arguments)...) + '\n';
  }

  void emit_region(int64_t region) {
    for (const int id : kernel_.regions[region]) {
      const Code code = kernel_.instructions[id].code;
      converts_halves_ |= code >= Code::HalfToFloat && code <= Code::FloatToBFloat;
      if (is_control(code)) {
        emit_control(id);
      } else if (touches_memory(code)) {
        emit_memory(id);
      } else if (code == Code::Barrier) {
        line("{}__syncthreads();", has_panels_ ? "AWAIT_COPIES(); " : "");
      } else if (code == Code::Mma) {
        emit_mma(id);
      } else if (!values_.is_alias(id)) {
        emit_lanes(id);
      }
    }
  }

  void emit_control(int id) {
    const Instruction& control = kernel_.instructions[id];
    const auto x = [&](int operand) { return values_.name(control.operands[operand]); };
    if (control.code == Code::Loop) {
      line("for ({0} {1} = {2}; {1} < {3}; {1} += {4}) {{", c_type(values_.declared(id)),
           values_.name(id), x(0), x(1), x(2));
    } else {
      line("{} ({}) {{", name_of(control.code), x(0));
    }
    ++depth_;
    emit_region(control.immediate);
    --depth_;
    line("}}");
  }

  void emit_memory(int id) {
    const Instruction& access = kernel_.instructions[id];
    const BufferDeclaration& buffer = kernel_.buffers[access.immediate];
    const bool is_scratch = buffer.argument == BufferDeclaration::kScratch;
    if (access.code != Code::Load || is_scratch) {
      written_.insert(static_cast<int>(access.immediate));
    }
    for (const std::string& statement : emit_access(kernel_, values_, id, pointers_)) {
      line("{}", statement);
    }
  }

  void emit_mma(int id) {
    const auto& [code, type, operands, immediate, list] = kernel_.instructions[id];
    const schedule::TensorCore& core = schedule::kTensorCores[immediate];
    for (int lane = 0; lane < type.lanes; ++lane) {
      line("{} {} = {};", c_type(type.dtype), values_.name(id, lane),
           values_.name(operands[0], lane));
    }
    std::string words;
    for (const int word : operands | std::views::drop(1)) {
      words += core.rounds() ? fmt::format(", to_tf32({})", values_.name(word))
                             : ", " + values_.name(word);
    }
    line(R"(MMA("mma.sync.aligned.{}", "+{}", {}{});)", core.instruction,
         is_floating(type.dtype) ? 'f' : 'r', values_.lanes_of(id), words);
  }

  void emit_lanes(int id) {
    const auto& [code, type, operands, immediate, list] = kernel_.instructions[id];
    const int target = code == Code::Assign ? operands[0] : id;
    const std::string_view declared = c_type(values_.declared(target));
    for (int lane = 0; lane < kernel_.instructions[target].type.lanes; ++lane) {
      const std::string name = values_.name(target, lane);
      if (code == Code::Assign) {
        line("{} = {};", name, values_.name(operands[1], lane));
      } else if (code == Code::Variable || code == Code::Read) {
        line("{}{} {} = {};", code == Code::Read ? "const " : "", declared, name,
             values_.name(operands[0], lane));
      } else if (code == Code::Exchange) {
        const DType passed = size_of(type.dtype) < 4 ? DType::Int32 : type.dtype;
        line("const {} {} = __shfl_sync(0xffffffff, {}, {});", declared, name,
             values_.as(passed, operands[0], lane), values_.name(operands[1]));
      } else {
        line("const {} {} = {};", declared, name, values_.expression(id, lane));
      }
    }
  }

  const Kernel& kernel_;
  const Values values_;
  const Pointers pointers_;
  const bool has_panels_;
  std::string body_;
  size_t depth_ = 1;
  /// The buffers that are stored to, and all the scratch that is in use.
  std::set<int> written_;
  bool converts_halves_ = false;
};

}  // namespace

std::string emit_cuda(const Kernel& kernel, Pointers pointers) {
  return Emitter(kernel, pointers).emit();
}

}  // namespace frit::codegen::cuda
