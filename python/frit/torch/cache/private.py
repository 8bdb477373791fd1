"""The private names of PyTorch that saving and loading rely on."""

import contextlib
import functools
import importlib
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn

import sympy
import torch
from torch import fx
from torch._dynamo import config as dynamo_config
from torch._dynamo.aot_compile_types import SerializableCallable
from torch._dynamo.exc import TensorifyScalarRestartAnalysis as FloatRestart
from torch._dynamo.symbolic_convert import TensorifyState
from torch._functorch import config as functorch_config
from torch._functorch._aot_autograd import autograd_cache
from torch._functorch._aot_autograd.aot_autograd_result import deserialize_bundled_cache_entry
from torch._guards import TracingContext
from torch._inductor import config as inductor_config
from torch._inductor.codecache import sha256_hash
from torch._inductor.output_code import OutputCode
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.fx._lazy_graph_module import _LazyGraphModule
from torch.fx.experimental import _config as fx_config
from torch.fx.experimental.sym_node import SymNode
from torch.fx.experimental.symbolic_shapes import ShapeEnv, free_unbacked_symbols
from torch.utils._mode_utils import no_dispatch
from torch.utils._python_dispatch import _disable_current_modes

from frit.torch.internals import HigherOrderOperator, OpOverload, OpOverloadPacket, expression_of
from frit.torch.shapes.symbols import SYMBOLIC

__all__ = ["FloatRestart", "OutputCode", "SerializableCallable"]

_Cache: Any = autograd_cache.AOTAutogradCache
_patching = threading.RLock()

#: What a ShapeEnv knows of its symbols. Not every version has them all.
_FACTS = """
    var_to_range backed_var_to_val var_to_hint_override size_like divisible replacements
    unbacked_renamings unbacked_symint_counter unbacked_symfloat_counter
""".split()  # noqa: SIM905
#: Those that AOTAutograd reads with any backend.
_INDUCTORS_SETTINGS = (
    "enable_auto_functionalized_v2",
    "fallback_random",
    "unbacked_symint_fallback",
)

#: (contents) -> the name of the file in which the cache keeps them
name_of_entry: Callable[[bytes], str] = sha256_hash
#: (key, contents)
write_entry: Callable[[str, bytes], None] = _Cache._write_to_local_cache
#: (what AOTAutograd would save) -> the function, with all of AOTAutograd's wrappers
function_of_entry: Callable[[Any], Callable[..., Any]] = deserialize_bundled_cache_entry
is_any_autocast_on: Callable[[], bool] = torch._C._is_any_autocast_enabled
#: Keeps tensors real, within a trace too.
untraced: Callable[[], contextlib.AbstractContextManager[object]] = _disable_current_modes
#: (attributes, graph) -> a module that writes its Python code only if it is called
lazy_module: Callable[[dict[str, Any], fx.Graph], fx.GraphModule] = _LazyGraphModule


def is_precompiling() -> bool:
    """Whether `aot_compile` has called the backend."""
    return bool(
        functorch_config.bypass_autograd_cache_key and functorch_config.force_autograd_cache
    )


def may_cache() -> bool:
    """Not the pieces of a graph that DDP has split, whose traces depend on each other."""
    context = TracingContext.try_get()
    return (
        autograd_cache.should_use_local_autograd_cache()
        and inductor_config.fx_graph_cache
        and context is not None
        and not context.fakify_first_call
        and getattr(context, "ddp_optimizer_ctx", None) is None
    )


def cache_folder(key: str) -> Path:
    return Path(_Cache._get_tmp_dir_for_key(key))


def not_caching() -> contextlib.AbstractContextManager[object]:
    patch: contextlib.AbstractContextManager[object]
    patch = functorch_config.patch(force_autograd_cache=False)
    return patch


@contextlib.contextmanager
def caching(
    module: fx.GraphModule,
    find_key: Callable[[Sequence[Any]], str | None],
    should_save: Callable[[Any], bool],
) -> Iterator[None]:
    """Has AOTAutograd look for its trace of the module under the key that `find_key` gives for the
    fake inputs, and save it there if `should_save` agrees. It offers no way to choose either, so
    its own functions are replaced meanwhile. Any other trace gets their usual answers.
    """
    keys: list[str] = []

    def key_of(traced: Any, inputs: Sequence[Any], *args: Any, **kwargs: Any) -> Any:
        if getattr(traced, "gm", traced) is not module:
            return usual_key(traced, inputs, *args, **kwargs)
        if (key := find_key(inputs)) is None:
            raise autograd_cache.BypassAOTAutogradCache("frit does not cache this graph")
        keys.append(key)
        return key, []

    def save(key: str, contents: Any, *args: Any, **kwargs: Any) -> None:
        if key not in keys or should_save(_without_traced_values(contents)):
            usual_save(key, contents, *args, **kwargs)

    settings = functorch_config.patch(
        enable_autograd_cache=True,
        force_autograd_cache=True,
        bundled_autograd_cache=True,
        enable_remote_autograd_cache=False,
        # Else the entry is saved at the first backward pass, when none of this holds.
        force_non_lazy_backward_lowering=True,
    )
    with _patching, settings:
        usual_key, usual_save = autograd_cache.autograd_cache_key, _Cache.save
        autograd_cache.autograd_cache_key = key_of  # type: ignore[assignment]
        _Cache.save = staticmethod(save)
        try:
            yield
        finally:
            autograd_cache.autograd_cache_key, _Cache.save = usual_key, staticmethod(usual_save)


def _without_traced_values(contents: Any) -> Any:
    """Only the number of tokens is needed. frit overwrites no saved tensor, so none is donated, and
    `retain_graph` is always allowed.
    """
    traced = contents.runtime_metadata
    traced.tokens = dict.fromkeys(traced.tokens)
    traced.bw_donated_idxs = []
    return contents


def depends_on_operands_alone(call: fx.Node) -> bool:
    """For a function of PyTorch's. It keeps a list of those that read no global state."""
    try:
        autograd_cache.check_node_safe(call)
    except (autograd_cache.BypassAOTAutogradCache, AttributeError):
        return False
    return True


def tracing_settings() -> list[Any]:
    """All of AOTAutograd's, and those of its neighbours that are numbers or switches."""
    numbers = [
        (name, value)
        for config in (dynamo_config, fx_config)
        for name, value in config.save_config_portable().items()
        if isinstance(value, (int, float))
    ]
    # To list Inductor's would import all of it.
    inductors = [getattr(inductor_config, name, None) for name in _INDUCTORS_SETTINGS]
    attention = torch._C._get_sdp_priority_order()
    own = functorch_config.get_config_copy()
    return [own, numbers, inductors, attention, torch.compiler.config.cache_key_tag]


def _shape_env() -> Any:
    mode: Any = TracingContext.get().fake_mode
    return mode.shape_env


def guards_on_sizes() -> list[Any]:
    """Those of the current trace so far, as SymPy's expressions."""
    return [guard.expr for guard in getattr(_shape_env(), "guards", ())]


def follows_from_values(guard: Any) -> bool:
    """Whether it holds once the symbols that have been given a value or a formula are replaced."""
    return _shape_env().replace(guard) is sympy.true


def ranges_of_sizes() -> dict[Any, Any]:
    return dict(getattr(_shape_env(), "var_to_range", {}))


def constant_floats() -> set[str]:
    """The names of the symbols that Dynamo has been told to make constants."""
    return set(TensorifyState.force_specializations)


def restart_with_constants(names: Iterable[str]) -> NoReturn:
    for name in names:
        TensorifyState.specialize(name)
    raise FloatRestart


def guarded_symbols(inputs: Sequence[Any]) -> set[Any]:
    """An entry keeps the guards on these, and adds them again when it is loaded."""
    return set(map(expression_of, _Cache._filter_backed_symints(inputs)))


def is_fake(value: object) -> bool:
    return type(value) is FakeTensor


def describe(x: torch.Tensor) -> Hashable:
    """All that is saved of a fake tensor."""
    numbers = x.shape, x.stride(), (x.storage_offset(),)
    layout = [tuple(n if isinstance(n, int) else expression_of(n) for n in ns) for ns in numbers]
    return *layout, *_traits(x)


def _traits(x: torch.Tensor) -> tuple[Any, ...]:
    return x.dtype, x.device, x.is_conj(), x.is_neg(), x.requires_grad, x.is_inference()


def reduce_traced(value: Any) -> Any:
    """For pickle, which cannot save these by itself."""
    if is_fake(value):
        layout = tuple(value.shape), value.stride(), value.storage_offset()
        return _fake, (value.fake_mode, *layout, *_traits(value))
    if isinstance(value, SYMBOLIC):
        node = value.node
        return _symbolic, (type(value), node.expr, node.shape_env, node.pytype, node.hint)
    if isinstance(value, FakeTensorMode):
        return _fake_mode, (value.shape_env,)
    if isinstance(value, ShapeEnv):
        facts = {name: fact for name, fact in vars(value).items() if name in _FACTS}
        facts["axioms"] = {k: v for k, v in value.axioms.items() if free_unbacked_symbols(k)}
        return _shape_env_with, (facts,)
    if isinstance(value, HigherOrderOperator):
        return _op, (f"higher_order.{value.name()}", type(value).__module__)
    if isinstance(value, (OpOverload, OpOverloadPacket)):
        return _op, (str(value), "torch")
    return NotImplemented


def _op(name: str, home: str) -> Any:
    importlib.import_module(home)
    return functools.reduce(getattr, name.split("."), torch.ops)


def _shape_env_with(facts: dict[str, Any]) -> ShapeEnv:
    shape_env = ShapeEnv()
    vars(shape_env).update(facts)
    return shape_env


def _fake_mode(shape_env: ShapeEnv | None) -> Any:
    return FakeTensorMode(shape_env=shape_env, allow_non_fake_inputs=True)


def _symbolic(kind: Any, expression: sympy.Basic, *rest: Any) -> Any:
    return kind(SymNode(expression, *rest))


class _Layout(torch.Tensor):
    """PyTorch gives sizes and strides to a subclass that has this method, and asks no questions."""

    @classmethod
    def __torch_dispatch__(cls, *_: Any, **__: Any) -> Any:
        return NotImplemented


def _fake(
    mode: Any,
    shape: Sequence[int],
    strides: Sequence[int],
    offset: int,
    dtype: torch.dtype,
    device: torch.device,
    is_conj: bool,
    is_neg: bool,
    requires_grad: bool,
    is_inference: bool,
) -> torch.Tensor:
    # Any op would compare the symbolic sizes, which is slow and may add guards.
    wrap: Any = torch.Tensor._make_wrapper_subclass
    with torch.inference_mode(is_inference), no_dispatch():
        x = wrap(_Layout, shape, strides, offset, dtype=dtype, device="meta").detach()
        torch._C._set_conj(x, is_conj)
        torch._C._set_neg(x, is_neg)
        return FakeTensor(mode, x.requires_grad_(requires_grad), device)


def python_kernels() -> list[str]:
    """Those that `torch.library` has registered, such as "aten/square/CPU"."""
    return list(torch.library._impls)
