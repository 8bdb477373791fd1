#include "api/nn/block_formats.h"

#include <algorithm>
#include <array>

#include "frit/ops/creation.h"
#include "frit/ops/elementwise.h"
#include "frit/ops/indexing.h"
#include "frit/ops/shape.h"

namespace frit::api {
namespace {

Tensor bytes(const Tensor& blocks, int first, int count) {
  return narrow(blocks, -1, first, count);
}

Tensor half(const Tensor& blocks, int first) {
  const auto byte = [&](int at) { return bytes(blocks, at, 1).to(DType::Int16); };
  return bitcast(byte(first) | (byte(first + 1) << 8), DType::Float16).to(DType::Float32);
}

/// The fields of so many bits. Each `run` of bytes gives all its lowest fields, then the next.
Tensor fields(const Tensor& packed, int bits, int run) {
  const Tensor runs = unflatten(packed, -1, {packed.size(-1) / run, 1, run});
  const Tensor shifts = unsqueeze(arange(8 / bits) * bits, 1).to(DType::UInt8);
  return flatten((runs >> shifts) & ((1 << bits) - 1), -3).to(DType::Int8);
}

Tensor four_bits(const Tensor& b, int first) { return fields(bytes(b, first, 16), 4, 16); }
Tensor five_bits(const Tensor& b, int first) {
  return four_bits(b, first + 4) | (fields(bytes(b, first, 4), 1, 1) << 4);
}

/// Eight groups have a scale and a minimum of six bits each, which twelve bytes hold.
Groups with_minima(const Tensor& b, const Tensor& codes) {
  const auto six_bits = [&](int first, const Tensor& low) {
    const Tensor own = bytes(b, first, 4);
    const Tensor both = where(unsqueeze(eq(arange(2), 0), 1), unsqueeze(own & 63, -2),
                              unsqueeze(low | (own >> 6 << 4), -2));
    return flatten(both, -2).to(DType::Float32);
  };
  return {codes, half(b, 0) * six_bits(4, bytes(b, 12, 4) & 15),
          -half(b, 2) * six_bits(8, bytes(b, 12, 4) >> 4)};
}

Groups q4_0(const Tensor& b) { return {four_bits(b, 2) - 8, half(b, 0)}; }
Groups q4_1(const Tensor& b) { return {four_bits(b, 4), half(b, 0), half(b, 2)}; }
Groups q5_0(const Tensor& b) { return {five_bits(b, 2) - 16, half(b, 0)}; }
Groups q5_1(const Tensor& b) { return {five_bits(b, 4), half(b, 0), half(b, 2)}; }
Groups q8_0(const Tensor& b) { return {bitcast(bytes(b, 2, 32), DType::Int8), half(b, 0)}; }
Groups q4_k(const Tensor& b) { return with_minima(b, fields(bytes(b, 16, 128), 4, 32)); }
Groups q5_k(const Tensor& b) {
  return with_minima(b, fields(bytes(b, 48, 128), 4, 32) | (fields(bytes(b, 16, 32), 1, 32) << 4));
}
Groups q6_k(const Tensor& b) {
  return {(fields(bytes(b, 0, 128), 4, 64) | (fields(bytes(b, 128, 64), 2, 32) << 4)) - 32,
          half(b, 208) * bitcast(bytes(b, 192, 16), DType::Int8).to(DType::Float32)};
}

constexpr auto kFormats = std::to_array<BlockFormat>({
    {"Q4_0", 32, 18, q4_0},
    {"Q4_1", 32, 20, q4_1},
    {"Q5_0", 32, 22, q5_0},
    {"Q5_1", 32, 24, q5_1},
    {"Q8_0", 32, 34, q8_0},
    {"Q4_K", 256, 144, q4_k},
    {"Q5_K", 256, 176, q5_k},
    {"Q6_K", 256, 210, q6_k},
});

}  // namespace

std::span<const BlockFormat> block_formats() { return kFormats; }

const BlockFormat* find_block_format(std::string_view name) {
  const auto* found = std::ranges::find(kFormats, name, &BlockFormat::name);
  return found == kFormats.end() ? nullptr : found;
}

Groups groups_of(const BlockFormat& format, const Tensor& rows) {
  auto [codes, scales, offsets] =
      format.unpack(unflatten(rows, -1, {rows.size(-1) / format.bytes, format.bytes}));
  codes = unflatten(codes, -1, {scales.size(-1), format.weights / scales.size(-1)});
  return {flatten(codes, -3, -2), flatten(scales, -2), offsets ? flatten(*offsets, -2) : offsets};
}

}  // namespace frit::api
