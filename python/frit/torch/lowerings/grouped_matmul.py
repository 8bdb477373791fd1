"""`_grouped_mm`: one product for each group of rows, whose ends are data.

Each group is cut into tiles of one height, which make one batched product of a fixed size. A tile
reads its group's matrix where that lies. Only a group's last tile has rows to spare:

    rows     0 1 2 | 3 | 4 5           for the ends 3, 4 and 6
    tiles    0 1   2 .   3 .   4 5
"""

from typing import NamedTuple

from frit import _native as native
from frit._native import DType, Tensor
from frit.torch.lowerings.operands import is_empty, varies, widened
from frit.torch.registry import Meta, Unsupported, aten, lowering, prefer_pytorch

#: A tile takes about as long to read its matrix as to multiply this many rows by it.
_ROWS_PER_READ = 16
_TALLEST_TILE = 256


class _Runs(NamedTuple):
    """Of rows. Each belongs to one group."""

    starts: Tensor
    ends: Tensor
    groups: Tensor


def _groups(offsets: Tensor, rows: int) -> _Runs:
    ends = native.minimum(offsets.to(DType.Int64), rows)
    starts = native.pad(ends, [(1, -1)])
    ends = native.checked(ends, ends >= starts, "the offsets of a grouped product must not fall")
    return _Runs(starts, ends, native.arange(ends.shape[0]))


def _tile_height(rows: int, groups: int) -> int:
    """Tall tiles waste rows, and short ones read a matrix more often."""
    mean = rows // groups
    height = native.smaller(2 * mean, _ROWS_PER_READ + mean // 4)
    return native.larger(native.smaller(height, _TALLEST_TILE), 1)


def _run_of(at: Tensor, ends: Tensor) -> Tensor:
    """The last run also takes what lies beyond it."""
    return native.minimum(native.sum(native.unsqueeze(at, 1) >= ends, 1), ends.shape[0] - 1)


def _cut(groups: _Runs, height: int, count: int) -> tuple[_Runs, Tensor]:
    """So many tiles, of which the last ones may be empty, and the first tile of each group."""
    counts = (groups.ends - groups.starts + (height - 1)) // height
    limits = native.cumsum(counts, 0)
    tile = native.arange(count)
    own = _run_of(tile, limits)
    first, start, end = (native.take(x, own, 0) for x in (limits - counts, *groups[:2]))
    return _Runs(start + (tile - first) * height, end, own), limits - counts


def _rows_of(x: Tensor, tiles: _Runs, height: int) -> tuple[Tensor, Tensor]:
    """Also whether each is the tile's own."""
    rows = native.unsqueeze(tiles.starts, 1) + native.arange(height)
    taken = native.take(x, native.minimum(rows, x.shape[0] - 1), 0)
    return taken, native.unsqueeze(rows < native.unsqueeze(tiles.ends, 1), 2)


def _by_rows(a: Tensor, matrices: Tensor, offsets: Tensor) -> Tensor:
    rows, groups = a.shape[0], _groups(offsets, a.shape[0])
    height = _tile_height(rows, offsets.shape[0])
    count = (rows + native.smaller(rows, offsets.shape[0]) * (height - 1)) // height
    tiles, first_tiles = _cut(groups, height, count)
    products = _rows_of(a, tiles, height)[0] @ native.take(matrices, tiles.groups, 0)
    row = native.arange(rows)
    place = row + native.take(first_tiles * height - groups.starts, _run_of(row, groups.ends), 0)
    return native.take(native.flatten(products, 0, 1), native.minimum(place, count * height - 1), 0)


def _over_rows(a: Tensor, b: Tensor, offsets: Tensor) -> Tensor:
    """Each group sums over its rows. Its first tile writes the sum, and the others add to it."""
    rows, groups = a.shape[0], _groups(offsets, a.shape[0])
    height = _tile_height(rows, offsets.shape[0]) + _ROWS_PER_READ

    def products(tiles: _Runs) -> Tensor:
        parts = (_rows_of(x, tiles, height) for x in (a, b))
        left, right = (native.where(is_own, widened(x), 0) for x, is_own in parts)
        return native.transpose(left, 1, 2) @ right

    rests = groups._replace(starts=native.minimum(groups.starts + height, groups.ends))
    # A program serves no sizes at which a tensor is empty.
    tiles, _ = _cut(rests, height, native.larger(rows // height, int(varies(rows // height))))
    return native.index_add(products(groups), 0, tiles.groups, products(tiles))


@lowering(aten._grouped_mm.default)
def _grouped_mm(a: Tensor, b: Tensor, offsets: Tensor | None, *_: object, out: Meta) -> Tensor:
    if out.device.type != "cpu":
        raise Unsupported("PyTorch's kernel for a GPU uses the tensor cores")
    if a.dtype == DType.BFloat16 and offsets is not None:
        prefer_pytorch(out, "oneDNN's product of bfloat16")
    if offsets is None:
        return a @ b
    if is_empty([*a.shape, *b.shape, *offsets.shape]):
        return native.zeros(out.shape)
    if b.ndim == 3:
        return _by_rows(a, b, offsets)
    if a.ndim == 2:
        return _over_rows(native.transpose(a, 0, 1), b, offsets)
    columns, matrices = (native.transpose(x, -1, -2) for x in (b, a))
    return native.transpose(_by_rows(columns, matrices, offsets), 0, 1)
