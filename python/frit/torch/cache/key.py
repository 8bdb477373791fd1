"""Spells out all that a trace of Dynamo's graph depends on, for a key to be hashed from.

PyTorch's own key knows nothing of the backend, of source lines, of inputs that share memory or of
what a custom op does, and it refuses the calls that frit's rewrites put into the graph.
"""

import enum
import types
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import fx

from frit.torch import internals
from frit.torch.cache import private
from frit.torch.cache.graphs import UnsavableError
from frit.torch.frontend.calls import overlaps_itself
from frit.torch.shapes.symbols import SYMBOLIC
from frit.torch.source import source_of

_CONSTANTS = (
    *(type(None), type(...), bool, int, float, complex, str, bytes),
    *(torch.dtype, torch.device, torch.layout, torch.memory_format),
)
#: What these do is fixed by the versions of Python and PyTorch. A user may change any other.
_MODULES = ("torch", "builtins", "math", "operator", "_operator")
#: Not those of collectives, which name a group whose ranks differ from job to job.
_NAMESPACES = ("aten", "prims", "quantized_decomposed")
#: Their operands are all that they depend on.
_WITH_SUBGRAPHS = """
    associative_scan autograd_function_apply cond flex_attention invoke_subgraph map_impl out_dtype
    scan tag_activation_checkpoint while_loop wrap_with_autocast wrap_with_set_grad_enabled
""".split()  # noqa: SIM905
#: Kernels for these dispatch keys become part of a trace.
_TRACED_KEYS = ("Composite", "Autograd", "Autocast", "Functionalize")
_TORCH = Path(torch.__file__).parent


def held_inputs(module: fx.GraphModule) -> list[str]:
    """The tensors, such as an optimizer's, that AOTAutograd passes before those of a call."""
    kinds = module.named_parameters, module.named_buffers
    return [name for named in kinds for name, _ in named(remove_duplicate=False)]


def describe_graph(module: fx.GraphModule) -> Iterator[str]:
    """Before it is rewritten."""
    inputs = held_inputs(module)
    yield _text(inputs)
    for name, each in module.named_modules(remove_duplicate=False):
        if not isinstance(each, fx.GraphModule):
            raise UnsavableError(f"it holds the module {name}")
        # Such as the policy of a selective checkpoint.
        yield f"{name} {_text(each.meta) if name else ''}"
        for node in each.graph.nodes:
            if node.op == "get_attr" and not (each is module and node.target in inputs):
                _check_is_graph(each, str(node.target))
            notes = node.meta.get("custom"), internals.is_marked_static(node)
            operands = _text((node.args, node.kwargs, notes))
            yield f"{node.name} {node.op} {_target(node)} {operands} {source_of(node)}"


def describe_inputs(inputs: Sequence[Any]) -> Iterator[str]:
    """For the fake ones that AOTAutograd traces on, whose sizes may be symbolic."""
    storages: dict[int, int] = {}
    for position, x in enumerate(inputs):
        if not isinstance(x, torch.Tensor):
            yield _text(x)
        elif not private.is_fake(x) or x.layout != torch.strided or x.is_nested:
            raise UnsavableError("an input is sparse, nested or of a subclass of Tensor")
        else:
            sharer = storages.setdefault(internals.storage_id(x), position)
            history = (
                x.is_leaf,
                internals.base_of(x) is None,
                getattr(x, "grad_dtype", None) if x.is_leaf else None,
            )
            yield f"{private.describe(x)} {sharer} {history} {overlaps_itself(x)}"


def describe_settings() -> Iterator[str]:
    """The functions that Dynamo leaves whole, such as attention, read these as they are traced."""
    for name in private.python_kernels():
        if name.startswith("aten/") and name.rpartition("/")[2].startswith(_TRACED_KEYS):
            raise UnsavableError(f"{name} has been replaced, by code that may change")
    backends: Any = torch.backends
    switches = {
        "gradients": (torch.is_grad_enabled(), torch.is_inference_mode_enabled()),
        "anomalies": torch.is_anomaly_enabled(),
        "defaults": (torch.get_default_dtype(), torch.get_default_device()),
        "gpu": torch.cuda.current_device() if torch.cuda.is_initialized() else None,
        "autocast": [
            (torch.is_autocast_enabled(each), torch.get_autocast_dtype(each))
            for each in ("cpu", "cuda")
        ],
        "casts": torch.is_autocast_cache_enabled(),
        "determinism": (
            torch.get_deterministic_debug_mode(),
            torch.utils.deterministic.fill_uninitialized_memory,  # type: ignore[attr-defined]
        ),
        "libraries": (backends.mkldnn.enabled, backends.cudnn.enabled),
        # A convolution's strides are those of the kernel that eager would choose.
        "cpu": (backends.cpu.get_cpu_capability(), torch.get_num_threads()),
        "einsum": (backends.opt_einsum.enabled, backends.opt_einsum.strategy),
        "attention": (
            backends.mha.get_fastpath_enabled(),
            backends.cuda.math_sdp_enabled(),
            backends.cuda.flash_sdp_enabled(),
            backends.cuda.mem_efficient_sdp_enabled(),
            backends.cuda.cudnn_sdp_enabled(),
            backends.cuda.fp16_bf16_reduction_math_sdp_allowed(),
        ),
    }
    yield _text(switches)
    if torch.cuda.is_initialized():
        yield torch.cuda.get_device_name()
    yield _text(private.tracing_settings())


def _check_is_graph(module: fx.GraphModule, name: str) -> None:
    if not isinstance(getattr(module, name, None), fx.GraphModule):
        raise UnsavableError(f"it holds the constant {name}")


def _target(node: fx.Node) -> str:
    target = node.target
    if isinstance(target, str):
        return target
    if isinstance(target, (internals.OpOverload, internals.OpOverloadPacket)):
        is_known = str(target).partition(".")[0] in _NAMESPACES
    elif isinstance(target, internals.HigherOrderOperator):
        is_known = target.name() in _WITH_SUBGRAPHS
    else:
        is_known = _is_pytorchs(target) and private.depends_on_operands_alone(node)
        target = f"{getattr(target, '__module__', '')} {getattr(target, '__name__', target)}"
    if not is_known:
        raise UnsavableError(f"{target} may do something else in another process")
    return str(target)


def _is_pytorchs(function: Any) -> bool:
    """Or Python's. A user's wrapper may have taken the name of the function that it wraps."""
    if isinstance(function, types.FunctionType):
        return Path(function.__code__.co_filename).is_relative_to(_TORCH)
    return str(getattr(function, "__module__", None)).partition(".")[0] in _MODULES


def _text(value: Any) -> str:
    if isinstance(value, fx.Node):
        return f"%{value.name}"
    if type(value) in _CONSTANTS or isinstance(value, enum.Enum):
        return repr(value)
    if isinstance(value, (tuple, list)):
        return f"{type(value).__name__}({','.join(map(_text, value))})"
    if isinstance(value, Mapping):
        return f"{{{','.join(map(_text, value.items()))}}}"
    if isinstance(value, slice):
        return f"slice {_text((value.start, value.stop, value.step))}"
    if isinstance(value, SYMBOLIC):
        return f"{type(value).__name__}({internals.expression_of(value)})"
    raise UnsavableError(f"it depends on a {type(value).__name__}")
