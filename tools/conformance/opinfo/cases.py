"""Realistic calls of the ops whose own samples cannot grow into one.

Those have sizes with different roles, as a convolution has, or sizes that are not a tensor's, or
values with a structure.
"""

from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.testing._internal.opinfo.core import SampleInput as Call

from conformance.opinfo.growth import uniform
from conformance.opinfo.jobs import Job

LONG = 1 << 20
SQUARE = (1024, 1024)
LARGE = (1536, 1536)
#: By the number of spatial axes.
IMAGES = {1: (8, 64, 2048), 2: (4, 64, 56, 56), 3: (2, 32, 16, 28, 28)}
SMALL_IMAGES = {1: (4, 64, 1024), 2: (2, 64, 28, 28), 3: (1, 32, 8, 14, 14)}


class Maker:
    """Operands for one job."""

    def __init__(self, job: Job) -> None:
        self.dtype = job.dtype
        self.has_gradients = job.has_gradients
        self.variant = job.op.variant_test_name
        self.rank = next((rank for rank in (1, 3) if f"{rank}d" in job.name), 2)

    def fixed(self, *shape: int, low: float = -1, high: float = 1) -> Tensor:
        return (uniform(*shape) * (high - low) + low).to(self.dtype)

    def __call__(self, *shape: int, low: float = -1, high: float = 1) -> Tensor:
        return self.fixed(*shape, low=low, high=high).requires_grad_(self.has_gradients)

    def distinct(self, rows: int, length: int) -> Tensor:
        """No row has a tie, even in bfloat16. Which of two ties gets a gradient is left open."""
        bits = uniform(rows, length).argsort() + 0x3F80 - length // 2
        return bits.short().view(torch.bfloat16).to(self.dtype).requires_grad_(self.has_gradients)

    def image(self) -> Tensor:
        return self(*IMAGES[self.rank])

    def images(self) -> Tensor:
        """Enough for an op that only moves or adds their elements."""
        batch, *rest = IMAGES[self.rank]
        return self(3 * batch, *rest)

    def running_moments(self) -> tuple[Tensor, Tensor]:
        return self.fixed(64), self.fixed(64, low=1, high=2)


def below(bound: int, *shape: int) -> Tensor:
    return torch.randint(bound, shape)


def mask(*shape: int) -> Tensor:
    return uniform(*shape) < 0.5


def convolutions(new: Maker) -> list[Call]:
    x, window = new(*SMALL_IMAGES[new.rank]), [3] * new.rank
    channels = x.shape[1]
    return [
        Call(x, new(channels, channels, *window), new(channels), padding=1),
        Call(x, new(channels, channels, *window), new(channels), stride=2, padding=1),
        Call(new.image(), new(channels, 1, *window), new(channels), padding=1, groups=channels),
    ]


def unpooling(new: Maker) -> list[Call]:
    pool = getattr(functional, f"max_pool{new.rank}d")
    pooled, indices = pool(new.image().detach(), 2, return_indices=True)
    return [Call(new(*pooled.shape), indices, 2)]


def resizing(new: Maker) -> list[Call]:
    rank = {"linear": 1, "trilinear": 3}.get(new.variant, 2)
    return [
        Call(new(*SMALL_IMAGES[rank]), scale_factor=2.0, mode=new.variant),
        Call(new(*IMAGES[rank]), [size * 5 // 7 for size in IMAGES[rank][2:]], mode=new.variant),
    ]


def attention(new: Maker) -> list[Call]:
    operands = [new(2, 4, 256, 64) for _ in range(3)]
    return [Call(*operands, is_causal=is_causal) for is_causal in (False, True)]


def multi_head_attention(new: Maker) -> list[Call]:
    operands = [new(128, 4, 128) for _ in range(3)]
    inner, outer = ((new(n, 128, low=-0.1, high=0.1), new(n)) for n in (384, 128))
    return [Call(*operands, 128, 4, *inner, None, None, False, 0.0, *outer)]


def searches(new: Maker) -> list[Call]:
    return [
        Call(new(1024).sort().values, new(1 << 16)),
        Call(new(64, 1024).sort().values, new(64, 1024)),
    ]


def subscripts(new: Maker) -> list[Call]:
    x, every = new(*SQUARE), slice(None)
    pairs = below(1024, LONG // 4), below(1024, LONG // 4)
    return [Call(x, at) for at in (below(1024, 2048), (every, below(1024, 512)), pairs)]


def masked_indexing(new: Maker, values: Any) -> list[Call]:
    return [Call(new(*SQUARE), mask(512, 512), [below(1024, 512, 1), below(1024, 1, 512)], values)]


#: By patterns of names, without "nn.functional.". The first that matches counts.
CASES: dict[str, Callable[[Maker], list[Call]]] = {
    "conv?d conv_transpose?d": convolutions,
    "max_pool?d avg_pool?d": lambda new: [Call(new.image(), 2), Call(new.image(), 3, 2, 1)],
    "max_pool2d_with_indices_backward": lambda new: [
        Call(new.image(), kernel_size=3, stride=2, padding=1, return_indices=True)
    ],
    "adaptive_*_pool?d": lambda new: [
        Call(new.images(), 1),
        Call(new.image(), 7),
        Call(new.image(), 6),
    ],
    "max_unpool*": unpooling,
    "interpolate.*": resizing,
    "upsample_*": lambda new: [Call(new(*SMALL_IMAGES[2]), scale_factor=2)],
    "_upsample_bilinear2d_aa": lambda new: [Call(new(2, 3, 480, 640), (224, 224), False, None)],
    "grid_sample": lambda new: [Call(new(4, 16, 64, 64), new(4, 64, 64, 2), align_corners=False)],
    "grid_sampler_3d": lambda new: [Call(new(2, 4, 32, 32, 32), new(2, 16, 32, 32, 3), 0, 1, True)],
    "grid_sampler_2d": lambda new: [Call(new(4, 3, 128, 128), new(4, 128, 128, 2), 0, 1, True)],
    "unfold_copy": lambda new: [Call(new(16, 65536), 1, 400, 160)],
    "nn.functional.unfold": lambda new: [Call(new(*SMALL_IMAGES[2]), 3, padding=1)],
    "pixel_*shuffle channel_shuffle": lambda new: [Call(new.images(), 2)],
    "pad.reflect pad.replicate pad.circular pad.constant": lambda new: [
        Call(new.images(), (1, 1, 1, 1), new.variant)
    ],
    "local_response_norm": lambda new: [Call(new.image(), 5)],
    "group_norm": lambda new: [Call(new.image(), 32, new(64), new(64))],
    "native_group_norm": lambda new: [Call(new.image(), new(64), new(64), 4, 64, 3136, 32, 1e-5)],
    "layer_norm native_layer_norm": lambda new: [
        Call(new(2048, 768), (768,), new(768), new(768), 1e-5)
    ],
    "rms_norm": lambda new: [Call(new(2048, 768), (768,), new(768))],
    "batch_norm instance_norm": lambda new: [
        Call(new.image(), *new.running_moments(), new(64), new(64), training)
        for training in (False, True)
    ],
    "native_batch_norm _native_batch_norm_legit": lambda new: [
        Call(new.image(), new(64), new(64), *new.running_moments(), True, 0.1, 1e-5)
    ],
    "_batch_norm_with_update": lambda new: [
        Call(new.image(), new(64), new(64), *new.running_moments(), 0.1, 1e-5)
    ],
    "dropout alpha_dropout": lambda new: [Call(new(256, 1024), 0.1, True)],
    "dropout?d *.with_train": lambda new: [Call(new.images(), 0.1, True)],
    "scaled_dot_product_attention *_flash_attention_for_cpu": attention,
    "multi_head_attention_forward": multi_head_attention,
    "embedding": lambda new: [Call(new(8192, 256), below(8192, 16, 512))],
    "embedding_bag": lambda new: [
        Call(new(32768, 64), below(32768, 1024, 30), mode=mode) for mode in ("sum", "max")
    ],
    "cross_entropy nll_loss": lambda new: [
        Call(new(1024, 4096), below(4096, 1024)),
        Call(new(4, 21, 128, 128), below(21, 4, 128, 128)),
    ],
    "linear_cross_entropy": lambda new: [Call(new(256, 128), new(2048, 128), below(2048, 256))],
    "linear": lambda new: [
        Call(new(1, 1024), new(4096, 1024), new(4096)),
        Call(new(128, 768), new(768, 768), new(768)),
    ],
    "cdist": lambda new: [Call(new(256, 64), new(512, 64), p) for p in (1.0, 2.0)],
    "prod cumprod": lambda new: [Call(new(*LARGE, low=0.9, high=1.1), axis) for axis in (0, 1)],
    "masked.prod masked.cumprod": lambda new: [
        Call(new(*SQUARE, low=0.9, high=1.1), 1, mask=mask(*SQUARE))
    ],
    "topk": lambda new: [Call(new.distinct(64, 4096), k) for k in (5, 1024)],
    "kthvalue": lambda new: [Call(new.distinct(64, 4096), k) for k in (2, 1024)],
    "msort": lambda new: [
        Call(new.distinct(64, 1024).detach().T.requires_grad_(new.has_gradients))
    ],
    "searchsorted": searches,
    "bucketize": lambda new: [Call(new(1 << 16), new(256).sort().values)],
    "__getitem__": subscripts,
    "index_put": lambda new: [
        Call(new(4096, 256), (torch.randperm(4096)[:2048],), new(2048, 256), accumulate)
        for accumulate in (False, True)
    ],
    "_unsafe_masked_index": lambda new: masked_indexing(new, 0.0),
    "_unsafe_masked_index_put_accumulate": lambda new: masked_indexing(new, new(512, 512)),
    "_segment_reduce.lengths": lambda new: [
        Call(new(8192, 64), "sum", lengths=torch.full([1024], 8))
    ],
    "_segment_reduce.offsets": lambda new: [
        Call(new(8192, 64), "sum", offsets=torch.arange(1025) * 8)
    ],
    "nonzero_static": lambda new: [Call(new(512, 512).relu(), size=1 << 17)],
    "as_strided as_strided_copy": lambda new: [Call(new(LONG), (4000, 400), (160, 1))],
    "as_strided_scatter": lambda new: [Call(new(LONG), new(1024, 512), (1024, 512), (1024, 1))],
    "slice_scatter": lambda new: [Call(new(*LARGE), new(1536, 256), 1, 512, 768)],
    "narrow_copy": lambda new: [Call(new(2048, 2048), 1, 512, 1024)],
    "split_with_sizes* split.list_args": lambda new: [Call(new(1024, 2048), (512, 1024, 512), 1)],
    "unbind*": lambda new: [Call(new(1024, 3, 768), 1)],
    "reshape_as view_as": lambda new: [Call(new(*SQUARE), new.fixed(LONG))],
    "cartesian_prod": lambda new: [Call(new(1024), new(512))],
    "split unsafe_split": lambda new: [Call(new(1024, 2304), 768, 1)],
    "repeat tile": lambda new: [Call(new(256, 1024), (2, 4))],
    "diff": lambda new: [Call(new(*LARGE), dim=axis) for axis in (0, 1)],
    "new_zeros new_ones new_empty": lambda new: [Call(new(1), (4, LONG))],
    "new_full": lambda new: [Call(new(1), (4, LONG), 2.0)],
    "new_empty_strided": lambda new: [Call(new(1), (4, LONG), (LONG, 1))],
    "zeros ones empty": lambda new: [Call((4, LONG), dtype=new.dtype)],
    "randn": lambda new: [Call((256, 1024), dtype=new.dtype)],
    "empty_strided": lambda new: [Call((4, LONG), (LONG, 1), dtype=new.dtype)],
    "empty_permuted": lambda new: [Call((4, LONG), (1, 0), dtype=new.dtype)],
    "full": lambda new: [Call((4, LONG), 2.0, dtype=new.dtype)],
    "randint": lambda new: [Call(10, (LONG // 4,), dtype=new.dtype)],
    "eye": lambda new: [Call(2048, dtype=new.dtype)],
    "arange": lambda new: [Call(0, LONG, dtype=new.dtype)],
    "linspace logspace": lambda new: [Call(0, 2, LONG, dtype=new.dtype)],
    "l??space.tensor_overload": lambda new: [Call(new(), new(), LONG, dtype=new.dtype)],
    "*.general_cosine": lambda new: [Call(LONG // 4, a=(0.54, 0.46), dtype=new.dtype)],
    "*.gaussian": lambda new: [Call(LONG // 4, std=LONG / 32, dtype=new.dtype)],
    "signal.windows.*": lambda new: [Call(LONG // 4, dtype=new.dtype)],
}


def patterns_for(job: Job) -> str | None:
    names = job.name, job.name.removeprefix("nn.functional.")
    for patterns in CASES:
        if any(fnmatchcase(name, pattern) for name in names for pattern in patterns.split()):
            return patterns
    return None


def cases_of(job: Job) -> list[Any]:
    patterns = patterns_for(job)
    return CASES[patterns](Maker(job)) if patterns else []
