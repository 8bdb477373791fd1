"""What is benchmarked on a GPU: the reference workloads, at larger sizes and in two dtypes."""

from dataclasses import dataclass

DTYPES = ("float32", "bfloat16")
#: Its kernels are compiled along with those of the cases, but it is not timed.
BERT = "bert_training"
#: A CUDA graph would copy the inputs, which costs a few large kernels more than it saves.
_TUNED = "max-autotune-no-cudagraphs"


@dataclass(frozen=True)
class Case:
    #: A builder in bench/workloads.py, and its arguments for a GPU and for a rehearsal.
    name: str
    size: tuple[int, ...]
    tiny_size: tuple[int, ...]
    #: Inductor runs in its default mode and in this one, and the faster counts.
    tuned_mode: str
    is_memory_bound: bool = False
    is_model: bool = False
    #: It has no stores to vectorize.
    returns_scalar: bool = False


def _streaming(name: str, size: int, tiny_size: int, returns_scalar: bool = False) -> Case:
    """Its largest tensor has 128 MiB or so in bfloat16, several times a GPU's cache."""
    return Case(
        name, (size,), (tiny_size,), _TUNED, is_memory_bound=True, returns_scalar=returns_scalar
    )


def _model(name: str, batch: int) -> Case:
    """Autotuning a whole model takes minutes, so its tuned mode only adds CUDA graphs."""
    return Case(name, (batch,), (1,), "reduce-overhead", is_model=True)


CASES = {
    case.name: case
    for case in [
        _streaming("bias_gelu", 65536, 16),
        _streaming("masked_softmax", 256, 2),
        _streaming("residual_layer_norm", 65536, 16),
        _streaming("rotary", 128, 1),
        _streaming("adam_update", 1 << 26, 1 << 12),
        _streaming("cross_entropy", 4096, 4, returns_scalar=True),
        _streaming("standardize_columns", 1 << 18, 64),
        _streaming("heat_steps", 8192, 64),
        _streaming("black_scholes", 1 << 26, 1 << 12),
        Case("n_body", (8192,), (64,), _TUNED),
        Case("causal_attention", (16,), (1,), "max-autotune"),
        Case("soft_capped_attention", (8,), (1,), "max-autotune"),
        Case("soft_capped_flex", (8,), (1,), _TUNED),
        Case("mlp_batch", (16384,), (16,), "max-autotune"),
        Case("mlp_one_row", (), (), "max-autotune"),
        _model("minilm", 64),
        _model("distilgpt2", 32),
        _model("resnet18", 64),
        _model("mobilenet_v3", 64),
    ]
}
