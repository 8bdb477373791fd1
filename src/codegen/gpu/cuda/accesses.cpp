#include "codegen/gpu/cuda/accesses.h"

#include <algorithm>
#include <optional>

#include "graph/ir/fail.h"
#include "schedule/target.h"

namespace frit::codegen::cuda {
namespace {

constexpr std::string_view kParts = "xyzw";
constexpr int64_t kWordBytes = schedule::Gpu::kVectorBytes;
/// The banks of shared memory take so many bytes at once.
constexpr int64_t kBankBytes = 128;

class Access {
 public:
  Access(const Kernel& kernel, const Values& values, int id, Pointers pointers)
      : kernel_(kernel),
        values_(values),
        id_(id),
        instruction_(kernel.instructions[id]),
        dtype_(instruction_.type.dtype),
        size_(instruction_.code == Code::LoadMatrices ? 1 : size_of(dtype_)),
        buffer_(kernel.buffers[instruction_.immediate]),
        pointers_(pointers) {}

  std::vector<std::string> emit() && {
    if (instruction_.code == Code::LoadMatrices) {
      return {
          fmt::format("int {};", values_.lanes_of(id_)),
          fmt::format("LOAD_MATRICES(\"{}\", {}, {});", instruction_.list[0] != 0 ? ".trans" : "",
                      values_.lanes_of(id_), address(0))};
    }
    if (instruction_.code != Code::Load && instruction_.code != Code::Store) {
      return {atomic()};
    }
    expect(instruction_.operands.rbegin()[1] == kNone, "a GPU's vectors are whole");
    const int together = lanes_together();
    for (int lane = 0; lane < instruction_.type.lanes; lane += together) {
      if (instruction_.code == Code::Load) {
        load(lane, together);
      } else {
        store(lane, together);
      }
    }
    return std::move(lines_);
  }

 private:
  int offset() const { return instruction_.operands[0]; }
  int mask() const { return instruction_.operands.back(); }
  bool is_vector(int id) const {
    return id != kNone && kernel_.instructions[id].type.lanes > 1 &&
           kernel_.instructions[id].code != Code::Broadcast;
  }

  int lanes_together() const {
    const bool is_aligned = buffer_.argument == BufferDeclaration::kScratch
                                ? buffer_.byte_offset % kWordBytes == 0
                                : pointers_ == Pointers::AlignedTo16 && !buffer_.by_value;
    if (kernel_.instructions[offset()].type.lanes > 1 || is_vector(mask()) ||
        instruction_.list[0] != 1) {
      return 1;
    }
    return static_cast<int>(
        std::min<int64_t>({instruction_.type.lanes, kernel_.guarantees[offset()].alignment,
                           is_aligned ? kWordBytes / size_ : 1}));
  }

  /// The element of one lane. A bool is a byte, and may be any byte.
  std::string address(int lane) const {
    const bool is_listed = kernel_.instructions[offset()].type.lanes > 1;
    const int64_t further = is_listed || lane == 0 ? 0 : lane * instruction_.list[0];
    if (buffer_.panel_pitch != 0) {
      const auto [varying, constant, loop, stride] = kernel_.forms[offset()];
      return is_listed || varying == kNone ? swizzled(values_.name(offset(), lane), further)
                                           : swizzled(values_.name(varying), constant + further);
    }
    return fmt::format("({}*)b{} + {}{}", c_type(dtype_ == DType::Bool ? DType::UInt8 : dtype_),
                       instruction_.immediate, values_.name(offset(), lane),
                       further == 0 ? "" : fmt::format(" + {}", further));
  }

  /// Exchanges the 16-byte words of a row by the row's number, so that a column of eight lies in
  /// different banks. Whole periods stay outside, where they cost no register.
  std::string swizzled(const std::string& varying, int64_t constant) const {
    const int64_t pitch = buffer_.panel_pitch;
    const int64_t within = constant * size_ & (pitch * kBankBytes / kWordBytes - 1);
    return fmt::format("({}*)(b{} + SWIZZLE((int){} * {} + {}, {}, {}) + {})", c_type(dtype_),
                       instruction_.immediate, varying, size_, within,
                       std::max(pitch, kBankBytes) / kWordBytes,
                       std::min(pitch, kBankBytes) - kWordBytes, constant * size_ - within);
  }

  /// If this stores to a panel just what was loaded from global memory, in words of 16 bytes.
  std::optional<std::string> copy(int first, int count) const {
    const int value = instruction_.operands[1];
    if (buffer_.panel_pitch == 0 || count * size_ != kWordBytes ||
        kernel_.instructions[value].code != Code::Load) {
      return std::nullopt;
    }
    const Access source(kernel_, values_, value, pointers_);
    if (source.buffer_.argument == BufferDeclaration::kScratch ||
        source.lanes_together() != count) {
      return std::nullopt;
    }
    return fmt::format("COPY_ASYNC({}, {}, {});", address(first), source.address(first),
                       source.guarded(first, "16", "0"));
  }

  static std::string_view word_type(int64_t bytes) {
    return bytes == 16  ? "uint4"
           : bytes == 8 ? "uint2"
           : bytes == 4 ? "unsigned"
                        : "unsigned short";
  }

  std::string guarded(int lane, const std::string& value, std::string_view otherwise) const {
    return mask() == kNone
               ? value
               : fmt::format("{} ? {} : {}", values_.name(mask(), lane), value, otherwise);
  }

  void load(int first, int count) {
    const auto define = [&](int lane, const std::string& value) {
      lines_.push_back(fmt::format("const {} {} = {};", c_type(values_.declared(id_)),
                                   values_.name(id_, lane), value));
    };
    if (kernel_.buffers[instruction_.immediate].by_value) {
      define(first,
             guarded(first, from_word(fmt::format("b{}", instruction_.immediate), dtype_), "0"));
      return;
    }
    if (count == 1) {
      define(first, guarded(first, fmt::format("*({})", address(first)), "0"));
      return;
    }
    const int64_t bytes = count * size_;
    const std::string word = fmt::format("w{}_{}", id_, first);
    const std::string zero = bytes == 16  ? "make_uint4(0, 0, 0, 0)"
                             : bytes == 8 ? "make_uint2(0, 0)"
                                          : "0";
    const std::string_view type = word_type(bytes);
    lines_.push_back(
        fmt::format("const {} {} = {};", type, word,
                    guarded(first, fmt::format("*({}*)({})", type, address(first)), zero)));
    const auto part = [&](int64_t byte) {
      return bytes <= 4 ? word : fmt::format("{}.{}", word, kParts[byte / 4]);
    };
    for (int lane = 0; lane < count; ++lane) {
      const int64_t byte = lane * size_;
      std::string bits = part(byte) + (byte % 4 == 0 ? "" : fmt::format(" >> {}", byte % 4 * 8));
      if (size_ == 8) {
        bits = fmt::format("(unsigned long long){} << 32 | {}", part(byte + 4), bits);
      }
      define(first + lane, from_word(bits, dtype_));
    }
  }

  void store(int first, int count) {
    const auto value = [&](int lane) {
      return values_.as(dtype_, instruction_.operands[1], first + lane);
    };
    const std::string guard =
        mask() == kNone ? "" : fmt::format("if ({}) ", values_.name(mask(), first));
    if (const std::optional<std::string> statement = copy(first, count)) {
      lines_.push_back(guard + *statement);
      return;
    }
    if (count == 1) {
      lines_.push_back(fmt::format("{}*({}) = {};", guard, address(first), value(0)));
      return;
    }
    const int64_t bytes = count * size_;
    std::vector<std::string> parts((bytes + 3) / 4);
    for (int lane = 0; lane < count; ++lane) {
      const int64_t byte = lane * size_;
      const std::string bits = to_word(value(lane), dtype_);
      parts[byte / 4] += byte % 4 == 0 ? bits : fmt::format(" | {} << {}", bits, byte % 4 * 8);
      if (size_ == 8) {
        parts[byte / 4] = fmt::format("(unsigned){}", bits);
        parts[byte / 4 + 1] = fmt::format("(unsigned)({} >> 32)", bits);
      }
    }
    const std::string_view type = word_type(bytes);
    lines_.push_back(fmt::format("{}*({}*)({}) = {}({});", guard, type, address(first),
                                 bytes > 4 ? fmt::format("make_{}", type) : "",
                                 fmt::join(parts, ", ")));
  }

  /// CUDA has them for unsigned integers alone, but for adding to an int.
  std::string atomic() const {
    const bool adds = instruction_.code == Code::AtomicAdd;
    const std::string_view type = adds && dtype_ != DType::Int64 ? c_type(dtype_)
                                  : size_ == 8                   ? "unsigned long long"
                                                                 : word_type(size_);
    const auto operand = [&](int n) {
      return fmt::format("({}){}", type, values_.as(dtype_, instruction_.operands[n]));
    };
    const std::string place = fmt::format("({}*)({})", type, address(0));
    return adds ? fmt::format("atomicAdd({}, {});", place, operand(1))
                : fmt::format("const {0} {1} = ({0})atomicCAS({2}, {3}, {4});", c_type(dtype_),
                              values_.name(id_), place, operand(1), operand(2));
  }

  const Kernel& kernel_;
  const Values& values_;
  const int id_;
  const Instruction& instruction_;
  const DType dtype_;
  /// Of what its offset counts.
  const int64_t size_;
  const BufferDeclaration& buffer_;
  const Pointers pointers_;
  std::vector<std::string> lines_;
};

}  // namespace

std::vector<std::string> emit_access(const Kernel& kernel, const Values& values, int id,
                                     Pointers pointers) {
  return Access(kernel, values, id, pointers).emit();
}

}  // namespace frit::codegen::cuda
