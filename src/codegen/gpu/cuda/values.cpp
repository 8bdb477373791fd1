#include "codegen/gpu/cuda/values.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "graph/ir/dtype.h"
#include "graph/ir/fail.h"
#include "graph/ir/op.h"

namespace frit::codegen::cuda {
namespace {

/// Operators, and then functions, which end in "f" for a float.
constexpr auto kSpellings = std::to_array<std::pair<Code, std::string_view>>({
    {Code::Add, "+"},
    {Code::Sub, "-"},
    {Code::Mul, "*"},
    {Code::Div, "/"},
    {Code::Rem, "%"},
    {Code::And, "&"},
    {Code::Or, "|"},
    {Code::Xor, "^"},
    {Code::ShiftLeft, "<<"},
    {Code::ShiftRight, ">>"},
    {Code::ShiftRightLogical, ">>"},
    {Code::Equal, "=="},
    {Code::NotEqual, "!="},
    {Code::Less, "<"},
    {Code::LessEqual, "<="},
    {Code::Min, "<"},
    {Code::Max, ">"},
    {Code::Fma, "fma"},
    {Code::Abs, "fabs"},
    {Code::Sqrt, "sqrt"},
    {Code::Floor, "floor"},
    {Code::Ceil, "ceil"},
    {Code::Trunc, "trunc"},
    {Code::Round, "rint"},
});

std::string_view spelling(Code code) {
  const auto* row = std::ranges::find(kSpellings, code, &std::pair<Code, std::string_view>::first);
  expect(row != kSpellings.end(), "a GPU has each code that its kernels use");
  return row->second;
}

/// It wraps, where signed arithmetic is undefined.
std::string_view unsigned_type(DType dtype) {
  return size_of(dtype) == 8 ? "unsigned long long" : "unsigned";
}

/// The bits of a narrow integer, with zeros above them.
std::string zero_extended(const std::string& value, DType dtype) {
  return fmt::format("({}){}",
                     size_of(dtype) == 1   ? "unsigned char"
                     : size_of(dtype) == 2 ? "unsigned short"
                                           : unsigned_type(dtype),
                     value);
}

std::string literal(graph::Bits bits, DType dtype, DType declared) {
  const Scalar value = graph::from_bits(bits, dtype);
  std::string text;
  if (dtype == DType::Bool) {
    text = bits != 0 ? "true" : "false";
  } else if (is_floating(dtype) ? !std::isfinite(value.to<double>())
                                : value.to<int64_t>() == INT64_MIN) {
    text = from_word(fmt::format("{:#x}{}", bits, size_of(dtype) == 8 ? "ull" : "u"), dtype);
  } else if (is_floating(dtype)) {
    text = dtype == DType::Float32 ? fmt::to_string(value.to<float>())
                                   : fmt::to_string(value.to<double>());
    text += text.find_first_of(".e") == std::string::npos ? ".0" : "";
    text += dtype == DType::Float32 ? "f" : "";
  } else if (value.to<int64_t>() == INT32_MIN && declared == DType::Int32) {
    text = "(int)0x80000000u";
  } else {
    text = fmt::format("{}{}", value.to<int64_t>(), declared == DType::Int64 ? "ll" : "");
  }
  return text.starts_with('-') ? '(' + text + ')' : text;
}

}  // namespace

std::string_view c_type(DType dtype) {
  switch (dtype) {
    case DType::Bool:
      return "bool";
    case DType::UInt8:
      return "unsigned char";
    case DType::Int8:
      return "signed char";
    case DType::Int32:
      return "int";
    case DType::Int64:
      return "long long";
    case DType::Float32:
      return "float";
    case DType::Float64:
      return "double";
    default:
      return "short";
  }
}

std::string to_word(std::string_view value, DType dtype) {
  if (dtype == DType::Float32) {
    return fmt::format("__float_as_uint({})", value);
  }
  if (dtype == DType::Float64) {
    return fmt::format("(unsigned long long)__double_as_longlong({})", value);
  }
  return (size_of(dtype) < 4 ? "(unsigned)" : "") + zero_extended(std::string(value), dtype);
}

std::string from_word(std::string_view word, DType dtype) {
  switch (dtype) {
    case DType::Float32:
      return fmt::format("__uint_as_float((unsigned)({}))", word);
    case DType::Float64:
      return fmt::format("__longlong_as_double((long long)({}))", word);
    case DType::Bool:
      return fmt::format("((unsigned char)({}) != 0)", word);
    default:
      return fmt::format("({})({})", c_type(dtype), word);
  }
}

DType Values::declared(int id) const {
  const DType dtype = kernel_.instructions[id].type.dtype;
  return dtype == DType::Int64 && kernel_.guarantees[id].is_narrow ? DType::Int32 : dtype;
}

bool Values::is_alias(int id) const {
  const Code code = kernel_.instructions[id].code;
  return code == Code::Constant || code == Code::Lanes || code == Code::Broadcast ||
         code == Code::Shuffle;
}

std::string Values::name(int id, int lane) const {
  const auto& [code, type, operands, immediate, list] = kernel_.instructions[id];
  lane = type.lanes == 1 ? 0 : lane;
  switch (code) {
    case Code::Constant:
      return literal(immediate, type.dtype, declared(id));
    case Code::Lanes:
      return fmt::to_string(lane);
    case Code::Broadcast:
      return name(operands[0]);
    case Code::Shuffle: {
      const int width = kernel_.instructions[operands[0]].type.lanes;
      return as(declared(id), operands[list[lane] / width], static_cast<int>(list[lane] % width));
    }
    default:
      return type.lanes == 1 ? fmt::format("v{}", id) : fmt::format("v{}_{}", id, lane);
  }
}

std::string Values::lanes_of(int id) const {
  std::string text = name(id);
  for (int lane = 1; lane < kernel_.instructions[id].type.lanes; ++lane) {
    text += ", " + name(id, lane);
  }
  return text;
}

std::string Values::as(DType dtype, int id, int lane) const {
  return declared(id) == dtype ? name(id, lane)
                               : fmt::format("({}){}", c_type(dtype), name(id, lane));
}

std::string Values::floating(const Instruction& instruction, int lane) const {
  std::vector<std::string> x;
  x.reserve(instruction.operands.size());
  for (const int operand : instruction.operands) {
    x.push_back(name(operand, lane));
  }
  if (instruction.code == Code::Neg) {
    return '-' + x[0];
  }
  if (instruction.code != Code::Library && x.size() == 2) {
    return fmt::format("{} {} {}", x[0], spelling(instruction.code), x[1]);
  }
  const std::string_view function =
      instruction.code == Code::Library
          ? graph::info(static_cast<graph::Op>(instruction.immediate)).name
          : spelling(instruction.code);
  return fmt::format("{}{}({})", function, instruction.type.dtype == DType::Float32 ? "f" : "",
                     fmt::join(x, ", "));
}

// It is computed in 32 bits only if the operands fit, and the result too.
std::string Values::integer(int id, int lane) const {
  const auto& [code, type, operands, immediate, list] = kernel_.instructions[id];
  const bool is_wide = declared(id) == DType::Int64 || std::ranges::any_of(operands, [&](int each) {
                         return declared(each) == DType::Int64;
                       });
  const DType dtype = is_wide ? DType::Int64 : declared(id);
  const std::string a = code == Code::Neg ? "0" : as(dtype, operands[0], lane);
  const std::string b = as(dtype, operands.back(), lane);
  const std::string_view op = spelling(code == Code::Neg ? Code::Sub : code);
  const auto is_natural = [&](int each) { return kernel_.guarantees[each].is_natural; };
  if (code == Code::ShiftRightLogical && !is_natural(operands[0])) {
    const std::string bits = zero_extended(as(type.dtype, operands[0], lane), type.dtype);
    return fmt::format("({})({} >> {})", c_type(declared(id)), bits, b);
  }
  const bool cannot_wrap = type.dtype == DType::Int64 && !is_wide;
  const bool wraps = code <= Code::Mul || code == Code::Neg || code == Code::ShiftLeft;
  // An unsigned division by a constant is the shorter.
  const bool divides_naturals =
      (code == Code::Div || code == Code::Rem) && std::ranges::all_of(operands, is_natural);
  if ((wraps && !cannot_wrap) || divides_naturals) {
    return fmt::format("({0})(({1}){2} {3} ({1}){4})", c_type(declared(id)), unsigned_type(dtype),
                       a, op, b);
  }
  return dtype == declared(id) && size_of(dtype) >= 4
             ? fmt::format("{} {} {}", a, op, b)
             : fmt::format("({})({} {} {})", c_type(declared(id)), a, op, b);
}

std::string Values::conversion(int id, int lane) const {
  const Instruction& instruction = kernel_.instructions[id];
  const int operand = instruction.operands[0];
  const DType from = kernel_.instructions[operand].type.dtype;
  const std::string x = as(from, operand, lane);
  switch (instruction.code) {
    case Code::Convert:
      return as(declared(id), operand, lane);
    case Code::ZeroExtend:
      return from_word(zero_extended(x, from), declared(id));
    case Code::Bitcast:
      return from_word(to_word(x, from), instruction.type.dtype);
    default:
      return fmt::format("{}({})", name_of(instruction.code), x);
  }
}

std::string Values::expression(int id, int lane) const {
  const Instruction& instruction = kernel_.instructions[id];
  const std::vector<int>& operands = instruction.operands;
  const auto x = [&](int operand) { return name(operands[operand], lane); };
  const Code code = instruction.code;
  if (code == Code::FirstTask || code == Code::Thread) {
    return code == Code::Thread ? "threadIdx.x" : "blockIdx.x";
  }
  if (code == Code::Select) {
    return fmt::format("{} ? {} : {}", x(0), x(1), x(2));
  }
  if (code == Code::Min || code == Code::Max) {
    return fmt::format("{0} {1} {2} ? {0} : {2}", x(0), spelling(code), x(1));
  }
  if (code >= Code::Convert && code <= Code::FloatToBFloat) {
    return conversion(id, lane);
  }
  if (code == Code::AnyLane) {
    std::vector<std::string> lanes(kernel_.instructions[operands[0]].type.lanes);
    for (int each = 0; each < std::ssize(lanes); ++each) {
      lanes[each] = name(operands[0], each);
    }
    return fmt::format("{}", fmt::join(lanes, " | "));
  }
  if (instruction.type.dtype == DType::Bool) {
    return fmt::format("{} {} {}", x(0), spelling(code), x(1));
  }
  return is_floating(instruction.type.dtype) ? floating(instruction, lane) : integer(id, lane);
}

}  // namespace frit::codegen::cuda
