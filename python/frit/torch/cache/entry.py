"""One trace's dealings with AOTAutograd's cache: its key, and whether it may be loaded or saved."""

import contextlib
import logging
import os
import pickle
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

from torch import fx

from frit import fallback
from frit.torch.cache import files, key, private, restarts
from frit.torch.cache.code import Boxed, Code, Recipe, on_load
from frit.torch.cache.fingerprint import fingerprint
from frit.torch.cache.graphs import UnsavableError
from frit.torch.frontend.options import Options
from frit.torch.frontend.retrace import sharing_storage

logger = logging.getLogger("frit")


class Entry:
    """As it stands, it keeps the trace out of the cache."""

    def __init__(self) -> None:
        #: That of the forward graph, once it is traced or loaded.
        self.forward = Recipe()

    def in_use(self, module: fx.GraphModule) -> contextlib.AbstractContextManager[object]:
        """Around the call of AOTAutograd."""
        return private.not_caching()

    def compile(self, graph: fx.GraphModule, recipe: Recipe) -> Boxed:
        self._note(recipe)
        return recipe.compile(graph)

    def _note(self, recipe: Recipe) -> None:
        if not recipe.is_backward:
            self.forward = recipe


class Precompiled(Entry):
    """For `aot_compile`. AOTAutograd makes an entry, which is kept here and written nowhere."""

    def __init__(self) -> None:
        super().__init__()
        self.contents: Any = None
        self.held: Sequence[str] = ()
        self._key = f"frit{uuid.uuid4().hex}"

    @contextlib.contextmanager
    def in_use(self, module: fx.GraphModule) -> Iterator[None]:
        self.held = key.held_inputs(module)
        with private.caching(module, self._find_key, self._should_save):
            token = on_load.set(self._note)
            try:
                yield
            finally:
                on_load.reset(token)

    def compile(self, graph: fx.GraphModule, recipe: Recipe) -> Boxed:
        self._note(recipe)
        return Code(graph, recipe, self._key)

    def _find_key(self, inputs: Sequence[Any]) -> str | None:
        return self._key

    def _should_save(self, contents: Any) -> bool:
        self.contents = contents
        return False


class Cached(Precompiled):
    def __init__(self, description: Sequence[str]) -> None:
        super().__init__()
        self._description = description
        self._inputs: Sequence[Any] = ()
        self._guard_count = 0
        self._symbols: set[Any] = set()
        self._fallback_count = fallback.count()

    @contextlib.contextmanager
    def in_use(self, module: fx.GraphModule) -> Iterator[None]:
        with restarts.remembering(self._description), super().in_use(module):
            yield

    def _find_key(self, inputs: Sequence[Any]) -> str | None:
        guards = private.guards_on_sizes()
        self._inputs, self._guard_count = inputs, len(guards)
        self._symbols = private.guarded_symbols(inputs)
        try:
            lines = [*self._description, *key.describe_inputs(inputs), *map(str, guards)]
            self._key = files.key_of([*lines, str(private.ranges_of_sizes())])
            files.keep_sound(self._key)
        except (UnsavableError, OSError) as reason:
            _log(reason)
            return None
        return self._key

    def _should_save(self, contents: Any) -> bool:
        inputs, self._inputs = self._inputs, ()
        try:
            self._check(inputs)
            dumps(contents)
        except UnsavableError as reason:
            _log(reason)
            return False
        return True

    def _check(self, inputs: Sequence[Any]) -> None:
        """That the trace has done nothing that loading it would not do again."""
        if self.forward.merges or (self.forward.mutated and sharing_storage(inputs)):
            raise UnsavableError("it writes to its inputs, and some share memory")
        if fallback.count() != self._fallback_count:
            raise UnsavableError("tracing it has reported a fallback")
        kept = private.guarded_symbols(inputs)
        added = private.guards_on_sizes()[self._guard_count :]
        for guard in added:
            # One that has replaced an input's symbol is kept as that input's new value.
            is_implied = guard.free_symbols <= self._symbols and private.follows_from_values(guard)
            if not (guard.free_symbols <= kept or is_implied):
                raise UnsavableError(f"the cache would lose its guard {guard}")


def entry_for(module: fx.GraphModule, options: Options) -> Entry:
    """For Dynamo's graph, before it is rewritten."""
    if os.environ.get("FRIT_CACHE_DIR") == "" or not private.may_cache():
        return Entry()
    try:
        if (build := fingerprint()) is None:
            raise UnsavableError("frit's own files cannot be read")
        return Cached([build, str(options), *key.describe_settings(), *key.describe_graph(module)])
    except UnsavableError as reason:
        _log(reason)
        return Entry()


def dumps(contents: Any) -> bytes:
    try:
        with private.untraced():
            return pickle.dumps(contents)
    except (pickle.PicklingError, TypeError, AttributeError, RuntimeError) as error:
        raise UnsavableError(f"it cannot be pickled: {error}") from error


def _log(reason: Exception) -> None:
    logger.info("a trace is not cached: %s", reason)
