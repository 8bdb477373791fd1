// Checks the simulator's fragments against CuTe's layouts, from NVIDIA's CUTLASS. `make
// gpu-kernels` installs that, and builds and runs this.

#if __has_include(<cute/atom/mma_atom.hpp>)

#include <cute/tensor.hpp>

#include <cstdio>

#include "../simulator/fragments.h"

namespace {

using frit::simulator::Cell;

int compared = 0;
int different = 0;

/// A layout takes a lane and an element to a cell's number, counted down the columns.
template <typename Layout, typename Function>
void compare(int rows, const Function& cell_of) {
  for (int lane = 0; lane < 32; ++lane) {
    for (int element = 0; element < cute::size<1>(Layout()); ++element) {
      const int number = Layout()(lane, element);
      different += cell_of(lane, element) == Cell{number % rows, number / rows} ? 0 : 1;
      ++compared;
    }
  }
}

template <typename Instruction>
void compare_product(int terms) {
  using Traits = cute::MMA_Traits<Instruction>;
  using namespace frit::simulator;
  compare<typename Traits::ALayout>(16, [=](int lane, int n) { return left_cell(lane, n, terms); });
  compare<typename Traits::BLayout>(8, [=](int lane, int n) { return right_cell(lane, n, terms); });
  compare<typename Traits::CLayout>(16, sum_cell);
}

/// These layouts count bits, and each lane's address points at 128 of them.
template <typename Instruction>
void compare_load(bool transposes) {
  using Traits = cute::Copy_Traits<Instruction>;
  for (int lane = 0; lane < 32; ++lane) {
    for (int bit = 0; bit < 128; ++bit) {
      const auto [row, column] = frit::simulator::loaded_cell(lane, bit / 16, transposes);
      const int source = typename Traits::SrcLayout()(row, column * 16 + bit % 16);
      different += typename Traits::DstLayout()(lane, bit) == source ? 0 : 1;
      ++compared;
    }
  }
}

}  // namespace

int main() {
  using namespace cute;
  compare_product<SM80_16x8x16_F32F16F16F32_TN>(2);
  compare_product<SM80_16x8x16_F32BF16BF16F32_TN>(2);
  compare_product<SM80_16x8x8_F32TF32TF32F32_TN>(1);
  compare_product<SM80_16x8x32_S32S8S8S32_TN>(4);
  compare_product<SM80_16x8x32_S32U8S8S32_TN>(4);
  compare_product<SM80_16x8x32_S32S8U8S32_TN>(4);
  compare_product<SM80_16x8x32_S32U8U8S32_TN>(4);
  compare_load<SM75_U32x4_LDSM_N>(false);
  compare_load<SM75_U16x8_LDSM_T>(true);
  std::printf("%d of %d places differ from CuTe's\n", different, compared);
  return different == 0 ? 0 : 1;
}

#endif
