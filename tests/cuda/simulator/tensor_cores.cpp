#include "tensor_cores.h"

#include <algorithm>
#include <bit>

#include "floats.h"
#include "fragments.h"
#include "grid.h"

namespace frit::simulator {
namespace {

using Decode = double (*)(uint32_t bits);

double f16(uint32_t bits) { return from_float16(bits); }
double bf16(uint32_t bits) { return from_bfloat16(bits); }
/// The hardware reads only the upper bits.
double tf32(uint32_t bits) { return std::bit_cast<float>(bits & 0xffffe000); }
double s8(uint32_t bits) { return static_cast<int8_t>(bits); }
double u8(uint32_t bits) { return static_cast<uint8_t>(bits); }

struct Instruction {
  std::string_view name;
  int terms = 1;
  Decode left = nullptr;
  Decode right = nullptr;
};

constexpr auto kInstructions = std::to_array<Instruction>({
    {"mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32", 2, f16, f16},
    {"mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32", 2, bf16, bf16},
    {"mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32", 1, tf32, tf32},
    {"mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32", 4, s8, s8},
    {"mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32", 4, u8, s8},
    {"mma.sync.aligned.m16n8k32.row.col.s32.s8.u8.s32", 4, s8, u8},
    {"mma.sync.aligned.m16n8k32.row.col.s32.u8.u8.s32", 4, u8, u8},
});

uint32_t element_of(const Registers& registers, int first_word, int element, int terms) {
  return registers[first_word + element / terms] >> element % terms * (32 / terms);
}

}  // namespace

bool multiply_fragments(std::string_view instruction, std::span<Registers> lanes) {
  const auto* found = std::ranges::find(kInstructions, instruction, &Instruction::name);
  if (found == kInstructions.end()) {
    return false;
  }
  const int terms = found->terms;
  std::array<std::array<double, 32>, 16> left{};
  std::array<std::array<double, 32>, 8> right{};
  for (int lane = 0; lane < kWarpThreads; ++lane) {
    for (int element = 0; element < 4 * terms; ++element) {
      const auto [row, k] = left_cell(lane, element, terms);
      left[row][k] = found->left(element_of(lanes[lane], 4, element, terms));
    }
    for (int element = 0; element < 2 * terms; ++element) {
      const auto [column, k] = right_cell(lane, element, terms);
      right[column][k] = found->right(element_of(lanes[lane], 8, element, terms));
    }
  }
  for (int lane = 0; lane < kWarpThreads; ++lane) {
    for (int element = 0; element < 4; ++element) {
      const auto [row, column] = sum_cell(lane, element);
      double products = 0;
      for (int k = 0; k < 8 * terms; ++k) {
        products += left[row][k] * right[column][k];
      }
      uint32_t& sum = lanes[lane][element];
      sum = terms == 4
                ? sum + static_cast<int32_t>(products)
                : std::bit_cast<uint32_t>(static_cast<float>(std::bit_cast<float>(sum) + products));
    }
  }
  return true;
}

void distribute_matrices(bool transposes, std::span<Registers> lanes) {
  std::array<Registers, kWarpThreads> loaded{};
  for (int lane = 0; lane < kWarpThreads; ++lane) {
    for (int element = 0; element < 8; ++element) {
      const auto [row, column] = loaded_cell(lane, element, transposes);
      loaded[lane][element / 2] |= (element_of(lanes[row], 0, column, 2) & 0xffff)
                                   << element % 2 * 16;
    }
  }
  std::ranges::copy(loaded, lanes.begin());
}

}  // namespace frit::simulator
