/// Where the elements of a warp's matrices lie, as the PTX manual gives it.
/// tests/cuda/toolkit/fragments_check.cpp compares each function with CuTe's layouts.
#pragma once

namespace frit::simulator {

struct Cell {
  int row = 0;
  int column = 0;

  friend bool operator==(const Cell&, const Cell&) = default;
};

/// In `mma.sync` of 16 rows and 8 columns, for a lane's elements in the order of its registers.
/// Each register of an operand has `terms` of them. A column of either operand is a position along
/// K.
constexpr Cell left_cell(int lane, int element, int terms) {
  const int word = element / terms;
  return {lane / 4 + word % 2 * 8, (word / 2 * 4 + lane % 4) * terms + element % terms};
}
constexpr Cell right_cell(int lane, int element, int terms) {
  return {lane / 4, (element / terms * 4 + lane % 4) * terms + element % terms};
}
constexpr Cell sum_cell(int lane, int element) {
  return {lane / 4 + element / 2 * 8, lane % 4 * 2 + element % 2};
}

/// For `ldmatrix.x4`, in 16-bit elements. The row is the lane whose address points at it.
constexpr Cell loaded_cell(int lane, int element, bool transposes) {
  const int across = lane / 4;
  const int along = lane % 4 * 2 + element % 2;
  return {element / 2 * 8 + (transposes ? along : across), transposes ? across : along};
}

}  // namespace frit::simulator
