"""Sums, means and maxima of rows of a table. Bag b holds the indices from offsets[b] on."""

from collections.abc import Sequence

from frit import _native as native
from frit._native import DType, ScatterReduce, Tensor
from frit.torch.lowerings.operands import widened
from frit.torch.lowerings.sorting import bisect
from frit.torch.registry import Meta, Unsupported, aten, lowering

_SUM, _MEAN, _MAX = range(3)


def _bags_of(indices: Tensor, offsets: Tensor, padding: int, count: int) -> Tensor:
    """The bag of each index. Padding, and what follows a closing offset, go to a spare last bag."""
    bags = bisect(offsets, native.arange(indices.numel()), indices.shape, right=True) - 1
    return native.where(native.eq(indices, padding), count, bags)


def _into_bags(values: Tensor, bags: Tensor, count: int, reduce: ScatterReduce) -> Tensor:
    """Reduces rows. A bag with none gets zeros."""
    empty = native.zeros([count + 1, values.shape[1]], values.dtype)
    targets = native.expand(native.unsqueeze(bags, 1), values.shape)
    include_self = reduce == ScatterReduce.Sum
    return native.slice(
        native.scatter_reduce(empty, 0, targets, values, reduce, include_self), 0, 0, count
    )


def _from_bags(values: Tensor, bags: Tensor) -> Tensor:
    return native.index_select(native.pad(values, [(0, 1), (0, 0)]), 0, bags)


def _sizes(bags: Tensor, count: int) -> Tensor:
    return _into_bags(native.ones([bags.numel(), 1], DType.Int64), bags, count, ScatterReduce.Sum)


def _winners(rows: Tensor, peaks: Tensor, indices: Tensor, bags: Tensor) -> Tensor:
    """For each bag and column, the first index whose row has the peak."""
    count = indices.numel()
    order = native.unsqueeze(native.arange(count), 1)
    candidates = native.where(native.eq(rows, _from_bags(peaks, bags)), order, count)
    first = _into_bags(candidates, bags, peaks.shape[0], ScatterReduce.Min)
    return native.take(native.pad(indices, [(0, 1)]), first, 0)


@lowering(aten._embedding_bag.default, aten._embedding_bag_forward_only.default)
def embedding_bag(
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    by_frequency: bool,
    mode: int,
    sparse: bool,
    weights: Tensor | None,
    closing_offset: bool,
    padding: int,
    *,
    out: Sequence[Meta],
) -> list[Tensor]:
    if indices.ndim != 1:
        raise Unsupported("its indices are not a vector")
    count = out[0].shape[0]
    # An offset beyond the indices is then a bad index.
    offsets = native.index_select(native.arange(indices.numel() + 1), 0, offsets)
    bags = _bags_of(indices, offsets, padding, count)
    rows = widened(native.index_select(table, 0, indices))
    rows = rows if weights is None else rows * native.unsqueeze(weights, 1)
    result = _into_bags(rows, bags, count, ScatterReduce.Max if mode == _MAX else ScatterReduce.Sum)
    sizes = _sizes(bags, count)
    # The other results serve the backward ops. PyTorch leaves out those that a mode does not need.
    owners, _, winners = (native.zeros(meta.shape, meta.dtype) for meta in out[1:])
    return [
        result / native.maximum(sizes, 1) if mode == _MEAN else result,
        _bags_of(indices, offsets, -1, count) if owners.numel() else owners,
        native.pad(native.flatten(sizes), [(0, out[2].shape[0] - count)]),
        _winners(rows, result, indices, bags) if mode == _MAX else winners,
    ]


@lowering(aten._embedding_bag_backward.default)
def embedding_bag_backward(
    gradient: Tensor,
    indices: Tensor,
    offsets: Tensor,
    owners: Tensor,
    sizes: Tensor,
    winners: Tensor,
    rows: int,
    by_frequency: bool,
    mode: int,
    sparse: bool,
    weights: Tensor | None,
    padding: int,
) -> Tensor:
    if by_frequency:
        raise Unsupported("frit does not scale a bag's gradient by the frequency of its indices")
    gradient, (count, width) = widened(gradient), gradient.shape
    sizes = native.unsqueeze(native.slice(sizes, 0, 0, count), 1)
    zeros = native.zeros([rows, width], gradient.dtype)
    if mode == _MAX:
        return native.scatter_add(zeros, 0, winners, native.where(sizes > 0, gradient, 0))
    gradient = gradient / native.maximum(sizes, 1) if mode == _MEAN else gradient
    shares = _from_bags(gradient, _bags_of(indices, offsets, padding, count))
    shares = shares if weights is None else shares * native.unsqueeze(weights, 1)
    return native.index_add(zeros, 0, indices, shares)


@lowering(aten._embedding_bag_per_sample_weights_backward.default)
def embedding_bag_weights_backward(
    gradient: Tensor,
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    owners: Tensor,
    mode: int,
    padding: int,
) -> Tensor:
    shares = _from_bags(widened(gradient), _bags_of(indices, offsets, padding, gradient.shape[0]))
    return native.sum(shares * native.index_select(table, 0, indices), 1)
