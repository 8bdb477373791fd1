"""Products with narrow weights, which are decoded where they are read, and fake quantization."""

import platform

import torch

from frit import _native as native
from frit._native import DType, Tensor
from frit.torch.lowerings.operands import Operand, converted, widened
from frit.torch.registry import Unsupported, aten, lowering

#: For each of ATen's instruction sets on x86-64: the columns in a block of 4-bit weights, and
#: whether a byte of a full block pairs columns half a block apart. Otherwise it pairs neighbours.
_INT4_BLOCKS = {"AVX512": (64, True), "AVX2": (32, True), "DEFAULT": (32, False)}


@lowering(aten._weight_int8pack_mm.default)
def int8_product(x: Tensor, weights: Tensor, scales: Tensor) -> Tensor:
    decoded = native.transpose(weights, 0, 1).to(DType.Float32)
    return native.matmul(widened(x), decoded) * widened(scales)


def _nibbles(packed: Tensor, blocks: int, depth: int, width: int, pairs_halves: bool) -> Tensor:
    """Bytes in the order [blocks, depth, width / 2], as a matrix [depth, blocks * width]."""
    pairs = native.transpose(native.reshape(packed, [blocks, depth, width // 2]), 0, 1)
    shifts = native.arange(0, 8, 4, DType.UInt8)
    if pairs_halves:
        shifted = native.unsqueeze(pairs, 2) >> native.unsqueeze(shifts, 1)
    else:
        shifted = native.unsqueeze(pairs, 3) >> shifts
    return native.reshape(shifted & 15, [depth, blocks * width])


@lowering(aten._weight_int4pack_mm_for_cpu.default)
def int4_product(x: Tensor, packed: Tensor, group: int, scales_and_zeros: Tensor) -> Tensor:
    layout = _INT4_BLOCKS.get(torch.backends.cpu.get_cpu_capability())
    if layout is None or platform.machine() != "x86_64":
        raise Unsupported("frit does not know how PyTorch packs 4-bit weights on this CPU")
    width, pairs_halves = layout
    columns, depth = packed.size(0), x.size(1)

    def product(first: int, blocks: int, width: int, pairs_halves: bool) -> Tensor:
        count = blocks * width
        levels = _nibbles(
            native.narrow(packed, 0, first, count), blocks, depth, width, pairs_halves
        )
        groups = native.reshape(levels, [depth // group, group, count]).to(DType.Float32)
        pairs = widened(native.narrow(scales_and_zeros, 1, first, count))
        scales, zeros = native.unbind(native.unsqueeze(pairs, 1), 3)
        weights = native.reshape((groups - 8) * scales + zeros, [depth, count])
        return native.matmul(widened(x), weights)

    blocks, rest = columns // width, columns % width
    parts = [product(0, blocks, width, pairs_halves)]
    if rest:
        parts.append(product(columns - rest, 1, rest, pairs_halves=False))
    return native.concat(parts, 1)


def _fake_quantize(
    x: Tensor, scale: Operand, zero: Operand, low: int, high: int, rounds_zero: bool = False
) -> tuple[Tensor, Tensor]:
    """The result, and the mask of the elements in range. NaN becomes the lowest level."""
    scale, zero = converted(scale, DType.Float32), converted(zero, DType.Float32)
    steps = widened(x) * (1 / scale)
    level = native.round(steps + zero) if rounds_zero else native.round(steps) + zero
    clamped = native.where(level >= low, native.minimum(level, high), low)
    return (clamped - zero) * scale, native.eq(clamped, level)


@lowering(aten.fake_quantize_per_tensor_affine_cachemask.default)
def fake_quantize(
    x: Tensor, scale: Operand, zero: Operand, low: int, high: int
) -> tuple[Tensor, Tensor]:
    result, mask = _fake_quantize(x, scale, zero, low, high)
    return result.to(DType.Float32), mask  # Eager rounds a float64 too, unless it is per channel.


@lowering(aten._fake_quantize_per_tensor_affine_cachemask_tensor_qparams.default)
def fake_quantize_by_tensors(
    x: Tensor, scale: Tensor, zero: Tensor, enabled: Tensor, low: int, high: int
) -> tuple[Tensor, Tensor]:
    scale, zero, enabled = (native.reshape(each, []) for each in (scale, zero, enabled))
    result, mask = fake_quantize(x, scale, zero.to(DType.Int32), low, high)
    is_off = native.eq(enabled, 0)
    return native.where(is_off, x, result), is_off | mask


@lowering(aten.fake_quantize_per_channel_affine_cachemask.default)
def fake_quantize_channels(
    x: Tensor, scales: Tensor, zeros: Tensor, axis: int, low: int, high: int
) -> tuple[Tensor, Tensor]:
    shape = [x.size(axis)] + [1] * (x.ndim - 1 - axis)
    scales, zeros = native.reshape(scales, shape), native.reshape(zeros, shape)
    is_fraction = native.is_floating(zeros.dtype)
    if not is_fraction:
        message = "`zero_point` must be between `quant_min` and `quant_max`"
        zeros = native.checked(zeros, (zeros >= low) & (zeros <= high), message)
    return _fake_quantize(x, scales, zeros, low, high, is_fraction)
