/// The kernel IR: typed SSA values, scalar or vector, in nested regions.
///
/// It knows no tensors, and no op whose meaning differs between machines. Bool is a mask in a
/// register and a byte in memory. The 16-bit floats appear only as their int16 bits.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "graph/ir/dtype.h"

namespace frit::codegen {

struct Type {
  DType dtype = DType::Int64;
  int lanes = 1;

  friend bool operator==(const Type&, const Type&) = default;
};

enum class Code : uint8_t {
  // Pure codes, which may be moved or shared freely.
  Constant,   ///< `immediate` holds the bits of every lane.
  Lanes,      ///< 0, 1, 2, ...
  FirstTask,  ///< On a GPU the block's number.
  EndTask,
  Thread,  ///< Its number in a GPU's block.
  Add,     ///< Integers wrap.
  Sub,
  Mul,
  Div,  ///< Integers truncate. The divisor is never zero, nor -1 under the lowest value.
  Rem,  ///< Integers only, with the same condition.
  Fma,  ///< a * b + c, rounded once if the target has FMA and otherwise twice.
  Neg,
  Abs,  ///< This and the next five are for floats.
  Sqrt,
  Floor,
  Ceil,
  Trunc,
  Round,
  Min,  ///< a < b ? a : b, so b if either is NaN.
  Max,  ///< a > b ? a : b.
  And,
  Or,
  Xor,
  ShiftLeft,  ///< The count is less than the width, as it is for the next two.
  ShiftRight,
  ShiftRightLogical,
  Equal,
  NotEqual,  ///< True for NaN, where the other comparisons are false.
  Less,
  LessEqual,
  Select,
  Convert,      ///< As C converts. A float that does not fit gives some integer. Not to Bool.
  ZeroExtend,   ///< An integer to a wider one.
  Bitcast,      ///< Between types of the same total size.
  HalfToFloat,  ///< These two need a target with `has_half_conversion`.
  FloatToHalf,
  FloatToBFloat,  ///< This needs `has_bfloat_conversion`.
  Dot,            ///< (sum, word, word), by the schedule::DotInstruction `immediate`.
  Broadcast,
  Shuffle,  ///< Picks lanes `list` from two vectors laid end to end. A list of one gives a scalar.
  AnyLane,  ///< Whether some lane of a mask is set.
  Library,  ///< The math library's function for the graph op `immediate`, lane by lane.

  // Memory. `immediate` is the buffer, and operand 0 the offset in elements of the value's type: a
  // vector with one for each lane, or a scalar for lanes that lie `list[0]` elements apart. The
  // last two operands are a count of leading lanes (any integer) and a mask (a vector, or a scalar
  // for all lanes). Lanes that either rules out touch no memory and load zero.
  Load,          ///< (offset, count, mask)
  LoadMatrices,  ///< (offset): `ldmatrix` of four, transposed if `list[0]`. The offset is in bytes.
  Store,  ///< (offset, value, count, mask), with lanes written in order. A second entry in `list`
          ///< lets it be non-temporal, and so bypass the caches.
  Prefetch,  ///< (offset in bytes, is needed soon), into the first or the second cache, as the
             ///< target prefers.
  SortKeys,  ///< (count, first, end): puts the positions of those ranks in place of int64 keys.

  // For a GPU. All of a block's threads reach each Barrier, and all of a warp's each Exchange, Mma
  // and LoadMatrices.
  AtomicAdd,        ///< (offset, value)
  CompareExchange,  ///< (offset, expected, desired), atomically. It gives the integer that it
                    ///< found.
  Barrier,
  Exchange,  ///< (value, lane): the value as the thread at that lane of the warp has it.
  Mma,  ///< (sums, four left words, two right words), by row `immediate` of schedule::kTensorCores.

  Variable,  ///< (initial value)
  Read,      ///< (variable)
  Assign,    ///< (variable, value)

  // Control. `immediate` is the region that it runs.
  Loop,   ///< (begin, end, step): its value counts from begin while it is less than end.
  While,  ///< (bool variable): repeats while the variable is true.
  If,     ///< (condition)
};

std::string_view name_of(Code code);
inline bool is_pure(Code code) { return code < Code::Load; }
inline bool touches_memory(Code code) { return code >= Code::Load && code < Code::Barrier; }
inline bool is_load(Code code) { return code == Code::Load || code == Code::LoadMatrices; }
inline bool is_control(Code code) { return code >= Code::Loop; }

/// Stands for an absent count or mask.
inline constexpr int kNone = -1;

struct Instruction {
  Code code = Code::Constant;
  Type type;
  std::vector<int> operands = {};
  int64_t immediate = 0;
  std::vector<int64_t> list = {};

  friend bool operator==(const Instruction&, const Instruction&) = default;
};

/// All that an emitter may assume of an integer's range. It is part of the key, and is coarse so
/// that kernels differ only where their code might.
struct Guarantees {
  bool is_natural = false;
  /// It fits in 32 bits, and is no shift by 32 or more.
  bool is_narrow = false;
  /// A power of two that divides it, up to 16.
  int alignment = 1;
};

/// A scalar int64 as a sum, which wraps. It follows from the instructions and their regions.
struct AffineForm {
  /// The value is `varying + constant`. The former is absent for a constant.
  int varying = kNone;
  int64_t constant = 0;
  /// If it lies in this loop, and is `stride` times the counter plus values from further out.
  int loop = kNone;
  int64_t stride = 0;
};

/// Memory that a kernel addresses: a pointer that it is given, or part of its thread's scratch.
struct BufferDeclaration {
  static constexpr int kScratch = -1;
  int argument = kScratch;
  int64_t byte_offset = 0;
  /// The argument is no pointer, but the buffer's one element.
  bool by_value = false;
  /// In scratch: an earlier buffer, whose one int64 is a further offset in bytes. That is a
  /// multiple of 64.
  int offset_buffer = kNone;
  /// Unless 0, it is a panel for LoadMatrices, with rows of so many bytes. Its addresses are
  /// swizzled, and a store to it may complete as late as the next Barrier.
  int64_t panel_pitch = 0;
  /// Maps write all of it, and each thread computes every element that it stands at.
  bool is_carried = false;
};

/// Runs the tasks [FirstTask, EndTask). Different tasks may run at the same time.
struct Kernel {
  std::string name;
  std::vector<BufferDeclaration> buffers;
  std::vector<Instruction> instructions;
  /// These two have an entry for each instruction.
  std::vector<Guarantees> guarantees;
  std::vector<AffineForm> forms;
  /// The instructions of each region, in order. Region 0 is the body.
  std::vector<std::vector<int>> regions;
  /// In each block of a GPU.
  int threads = 1;
  /// On a GPU: two more arguments give scratch in global memory, or null for shared memory.
  bool has_global_scratch = false;
};

/// A kernel's machine code is called like this.
using KernelFunction = void (*)(void* const* arguments, void* scratch, int64_t first_task,
                                int64_t end_task);

/// Drops the instructions that no store depends on.
void remove_dead_code(Kernel& kernel);

/// Equal for kernels that differ only in name.
std::string structural_key(const Kernel& kernel);

std::string to_string(const Kernel& kernel);

}  // namespace frit::codegen
