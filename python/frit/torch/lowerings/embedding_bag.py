"""Sums, means and maxima of rows of a table. Bag b holds the indices from offsets[b] on."""

from collections.abc import Sequence

from frit import _native as native
from frit._native import Tensor
from frit.torch.registry import Meta, Unsupported, aten, lowering, prefer_pytorch

_MODES = "sum", "mean", "max"
#: The backward ops follow the forward one, since PyTorch's saves other tensors than are traced.
_LIBRARY = "its loop over each bag"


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
    prefer_pytorch(out[0], _LIBRARY)
    count = out[0].shape[0]
    result, owners, sizes, winners = native.native_embedding_bag(
        indices, table, offsets, count, _MODES[mode], weights, padding
    )
    # The other results serve the backward ops. PyTorch leaves out those that a mode does not need.
    return [
        result,
        native.zeros([0]) if 0 in out[1].shape else owners,
        native.pad(sizes, [(0, out[2].shape[0] - count)]),
        winners if _MODES[mode] == "max" else native.zeros(out[3].shape),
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
    *,
    out: Meta,
) -> Tensor:
    prefer_pytorch(out, _LIBRARY)
    if by_frequency:
        raise Unsupported("frit does not scale a bag's gradient by the frequency of its indices")
    count, width = gradient.shape
    table, sizes = native.zeros([rows, width]), native.slice(sizes, 0, 0, count)
    return native.embedding_bag_backward(
        gradient, indices, table, offsets, _MODES[mode], weights, padding, sizes, winners
    )[0]


@lowering(aten._embedding_bag_per_sample_weights_backward.default)
def embedding_bag_weights_backward(
    gradient: Tensor,
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    owners: Tensor,
    mode: int,
    padding: int,
    *,
    out: Meta,
) -> Tensor:
    prefer_pytorch(out, _LIBRARY)
    unread = native.zeros([0])
    return native.embedding_bag_backward(
        gradient, indices, table, offsets, "sum", None, padding, unread, unread
    )[1]
