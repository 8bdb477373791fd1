#include "codegen/ir/ir.h"

#include <algorithm>
#include <array>

#include "graph/ir/fail.h"
#include "graph/ir/op.h"

namespace frit::codegen {
namespace {

// clang-format off
constexpr auto kNames = std::to_array<std::string_view>({
    "constant", "lanes", "first_task", "end_task", "thread",
    "add", "sub", "mul", "div", "rem", "fma", "neg",
    "abs", "sqrt", "floor", "ceil", "trunc", "round", "min", "max",
    "and", "or", "xor", "shl", "shr", "lshr", "eq", "ne", "lt", "le", "select",
    "convert", "zext", "bitcast", "half_to_float", "float_to_half", "float_to_bfloat",
    "dot", "broadcast", "shuffle", "any_lane", "library",
    "load", "load_matrices", "store", "prefetch", "sort_keys",
    "atomic_add", "compare_exchange", "barrier", "exchange", "mma",
    "variable", "read", "assign", "loop", "while", "if"});
// clang-format on
static_assert(kNames.size() == static_cast<size_t>(Code::If) + 1);

bool is_memory_effect(Code code) { return code >= Code::Store && code <= Code::Barrier; }

bool has_value(Code code) {
  return (!is_memory_effect(code) || code == Code::CompareExchange) && code != Code::Assign &&
         code != Code::While && code != Code::If;
}

/// For each instruction, those that must run if it does: its operands, the control instruction
/// around it and, for a variable, its assignments.
void collect_needs(const Kernel& kernel, int64_t region, int control,
                   std::vector<std::vector<int>>& needs) {
  for (const int id : kernel.regions[region]) {
    const Instruction& instruction = kernel.instructions[id];
    needs[id] = instruction.operands;
    needs[id].push_back(control);
    if (instruction.code == Code::Assign) {
      needs[instruction.operands[0]].push_back(id);
    } else if (is_control(instruction.code)) {
      collect_needs(kernel, instruction.immediate, id, needs);
    }
  }
}

std::string operand_text(const Kernel& kernel, int id) {
  if (id == kNone) {
    return "-";
  }
  const Instruction& operand = kernel.instructions[id];
  return operand.code == Code::Constant ? graph::format_bits(operand.immediate, operand.type.dtype)
                                        : fmt::format("%{}", id);
}

void print_region(const Kernel& kernel, int64_t region, int indent, std::string& text) {
  for (const int id : kernel.regions[region]) {
    const auto& [code, type, operands, immediate, list] = kernel.instructions[id];
    if (code == Code::Constant) {
      continue;
    }
    text.append(2 * static_cast<size_t>(indent), ' ');
    if (has_value(code)) {
      const std::string lanes = type.lanes > 1 ? fmt::format("x{}", type.lanes) : "";
      text += fmt::format("%{}: {}{} = ", id, type.dtype, lanes);
    }
    text += name_of(code);
    if (code == Code::Library) {
      text += fmt::format(" {}", graph::info(static_cast<graph::Op>(immediate)).name);
    } else if (touches_memory(code)) {
      text += fmt::format(" b{}", immediate);
    }
    for (const int operand : operands) {
      text += ' ' + operand_text(kernel, operand);
    }
    if (code == Code::Shuffle ||
        (!list.empty() && list[0] != (code == Code::LoadMatrices ? 0 : 1))) {
      text += fmt::format(" [{}]", fmt::join(list, " "));
    }
    text += '\n';
    if (is_control(code)) {
      print_region(kernel, immediate, indent + 1, text);
    }
  }
}

}  // namespace

std::string_view name_of(Code code) { return kNames[static_cast<size_t>(code)]; }

void remove_dead_code(Kernel& kernel) {
  std::vector<std::vector<int>> needs(kernel.instructions.size());
  collect_needs(kernel, 0, kNone, needs);
  std::vector<int> pending;
  for (const std::vector<int>& region : kernel.regions) {
    std::ranges::copy_if(region, std::back_inserter(pending),
                         [&](int id) { return is_memory_effect(kernel.instructions[id].code); });
  }
  std::vector<bool> live(kernel.instructions.size());
  while (!pending.empty()) {
    const int id = pending.back();
    pending.pop_back();
    if (id != kNone && !live[id]) {
      live[id] = true;
      pending.insert(pending.end(), needs[id].begin(), needs[id].end());
    }
  }
  for (std::vector<int>& region : kernel.regions) {
    std::erase_if(region, [&](int id) { return !live[id]; });
  }
}

std::string structural_key(const Kernel& kernel) {
  std::vector<int64_t> words{std::ssize(kernel.buffers), kernel.threads, kernel.has_global_scratch};
  for (const BufferDeclaration& buffer : kernel.buffers) {
    words.insert(words.end(), {buffer.argument, buffer.byte_offset, buffer.by_value,
                               buffer.offset_buffer, buffer.panel_pitch});
  }
  for (const std::vector<int>& region : kernel.regions) {
    words.push_back(std::ssize(region));
    for (const int id : region) {
      const auto& [code, type, operands, immediate, list] = kernel.instructions[id];
      const int64_t header = static_cast<int64_t>(code) | static_cast<int64_t>(type.dtype) << 8 |
                             type.lanes << 16 | std::ssize(operands) << 28 | int64_t{id} << 32;
      const auto [is_natural, is_narrow, alignment] = kernel.guarantees[id];
      const int64_t guarantees = alignment << 2 | (is_narrow ? 2 : 0) | (is_natural ? 1 : 0);
      words.insert(words.end(), {header, immediate, std::ssize(list) << 8 | guarantees});
      words.insert(words.end(), operands.begin(), operands.end());
      words.insert(words.end(), list.begin(), list.end());
    }
  }
  return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(int64_t)};
}

std::string to_string(const Kernel& kernel) {
  std::string text = fmt::format("kernel {}\n", kernel.name);
  for (size_t id = 0; id < kernel.buffers.size(); ++id) {
    const BufferDeclaration& buffer = kernel.buffers[id];
    text += buffer.argument == BufferDeclaration::kScratch
                ? fmt::format("  b{} = scratch + {}{}\n", id, buffer.byte_offset,
                              buffer.offset_buffer == kNone
                                  ? ""
                                  : fmt::format(" + b{}[0]", buffer.offset_buffer))
                : fmt::format("  b{} = argument {}\n", id, buffer.argument);
  }
  print_region(kernel, 0, 1, text);
  return text;
}

}  // namespace frit::codegen
