"""`flex_attention`, spelled out. The scheduler makes one tiled kernel of any attention."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from frit.torch import internals


def flex_attention(
    _: Callable[..., Any],
    query: Tensor,
    key: Tensor,
    value: Tensor,
    score_mod: Callable[..., Tensor],
    block_mask: Sequence[Any],
    scale: float,
    options: object,
    score_operands: Sequence[Any] = (),
    mask_operands: Sequence[Any] = (),
) -> Any:
    """Returns the output, and each query's logsumexp and greatest score, both in base 2.

    `block_mask` is what `BlockMask.as_tuple` gives.
    """
    device = query.device.type
    dtype = query.dtype
    if torch.is_autocast_enabled(device) and dtype != torch.float64:
        dtype = torch.get_autocast_dtype(device)
    wide = torch.float64 if dtype == torch.float64 else torch.float32
    with torch.autocast(device, enabled=False):
        q, k, v = (x.to(dtype).to(wide) for x in (query, key, value))
        scores = _for_each_head(q, k.mT) * scale
        positions = _positions(scores)
        with _IndexingByTensors():
            scores = _for_each_score(score_mod, [scores], positions, score_operands)
            is_visible = _for_each_score(block_mask[-1], [], positions, mask_operands)
        is_visible = is_visible & _is_in_listed_block(block_mask, positions)
        scores = torch.where(is_visible, scores.to(wide), -math.inf)
        peak = scores.detach().amax(-1, keepdim=True)
        sees_nothing = peak == -math.inf
        weights = (scores - torch.where(sees_nothing, 0, peak)).exp()
        total = torch.where(sees_nothing, 1, weights.sum(-1, keepdim=True))
        if device == "cuda":  # As PyTorch's kernels do, for the tensor cores.
            weights = weights.to(dtype).to(wide)
        output = (_for_each_head(weights, v) * total.reciprocal()).to(dtype)
    logsumexp = torch.where(peak.isinf(), peak, total.log() + peak)
    return _laid_out_as(query, output), *(x.squeeze(-1) / math.log(2) for x in (logsumexp, peak))


def _for_each_head(a: Tensor, b: Tensor) -> Tensor:
    """The product, where a run of the heads of `a` shares one head of `b`."""
    return (torch.unflatten(a, 1, (b.shape[1], -1)) @ b.unsqueeze(2)).flatten(1, 2)


def _positions(scores: Tensor) -> list[Tensor]:
    """Each head has its own. A mask that all heads shared would be stored, and skip no tile."""
    b, h, i, j = (torch.arange(size, device=scores.device) for size in scores.shape)
    heads = scores.shape[:2]
    return [b[:, None].expand(heads), h.expand(heads), i.expand(*heads, -1), j.expand(*heads, -1)]


class _IndexingByTensors(TorchFunctionMode):
    """`x[i]` would read a 0-d tensor as a number, which cannot be done for all scores at once."""

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is Tensor.__getitem__:
            x, indices = args[0], args[1] if isinstance(args[1], (tuple, list)) else args[1:]
            if indices and all(isinstance(each, (Tensor, int)) for each in indices):
                return torch.ops.aten.index(x, [_as_tensor(each, x.device) for each in indices])
        return function(*args, **(kwargs or {}))


def _as_tensor(index: Tensor | int, device: torch.device) -> Tensor:
    return index if isinstance(index, Tensor) else torch.full((), index, device=device)


def _for_each_score(
    function: Callable[..., Tensor],
    scores: Sequence[Tensor],
    positions: Sequence[Tensor],
    operands: Sequence[Any],
) -> Tensor:
    """Calls a function of 0-d tensors, as if once for each key, query, head and sample."""

    def mapped(*arguments: Tensor) -> Tensor:
        return function(*arguments, *operands)

    for own in ((None, None, None, 0), (None, None, 0, None), (0, 0, 0, 0), (0, 0, 0, 0)):
        mapped = torch.vmap(mapped, in_dims=(*[0] * len(scores), *own))
    return mapped(*scores, *positions)


def _is_in_listed_block(block_mask: Sequence[Any], positions: Sequence[Tensor]) -> Tensor:
    """For each score. `mask_mod` need not hide a block that the mask leaves out."""
    counts, blocks, full_counts, full_blocks = block_mask[2:6]
    height, width = block_mask[-3:-1]
    b, h, i, j = positions
    columns = (j.shape[-1] + width - 1) // width
    table = _table_of(counts, blocks, columns)
    if full_counts is not None:
        table = table | _table_of(full_counts, full_blocks, columns)
    by_key = table[(None,) * (4 - table.ndim)].index_select(3, j[0, 0] // width)
    # The bound keeps this a gather. A view would cut the queries into blocks, which skip less.
    row = (i // height).clamp(max=by_key.shape[2] - 1)
    return by_key[b[..., None] % by_key.shape[0], h[..., None] % by_key.shape[1], row]


def _table_of(counts: Tensor, blocks: Tensor, columns: int) -> Tensor:
    """The entries past a row's count are undefined. They mark one more column."""
    is_used = torch.arange(blocks.shape[-1], device=counts.device) < counts.unsqueeze(-1)
    marked = torch.where(is_used, blocks.long().clamp(max=columns), columns)
    return is_used.new_zeros(*marked.shape[:-1], columns + 1).scatter(-1, marked, True)


def _laid_out_as(query: Tensor, output: Tensor) -> Tensor:
    order = sorted(range(3), key=lambda axis: -internals.hint_of(query.stride(axis)))
    return output.permute(*order, 3).contiguous().permute(*map(order.index, range(3)), 3)
