/// The instructions in which a whole warp takes part.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

namespace frit::simulator {

/// What one lane gives to such an instruction, and then what it gets.
using Registers = std::array<uint32_t, 10>;

/// Each lane has four sums, four left words and two right words. It returns false for an
/// instruction that it does not know.
bool multiply_fragments(std::string_view instruction, std::span<Registers> lanes);

/// Each lane has the 16 bytes at its address.
void distribute_matrices(bool transposes, std::span<Registers> lanes);

}  // namespace frit::simulator
