"""What `aot_compile` gets from the backend, and saves beside Dynamo's guards and bytecode."""

import hashlib
import operator
import pickle
from collections.abc import Callable
from typing import Any

import torch

from frit._native import Error
from frit.torch.cache import private
from frit.torch.cache.entry import Entry, Precompiled, dumps
from frit.torch.cache.fingerprint import fingerprint
from frit.torch.cache.graphs import UnsavableError
from frit.torch.frontend.calls import Function
from frit.torch.runtime.snapshot import passing_on_versions

_DIGEST_BYTES = hashlib.sha256().digest_size


def _digest(data: bytes) -> bytes:
    if (build := fingerprint()) is None:
        raise Error("frit: its own files have changed since it was imported. Start Python again.")
    return hashlib.sha256(build.encode() + data).digest()


class Artifact(private.SerializableCallable):
    def __init__(self, function: Function, saved: Precompiled | bytes, holders: list[int]) -> None:
        self._function = passing_on_versions(function, holders)
        self._holders = holders
        self._saved = saved
        self._casts = private.is_any_autocast_on()

    # Unlike a method, it adds no Python frame to a call.
    __call__: Any = property(operator.attrgetter("_function"))

    @classmethod
    def serialize_compile_artifacts(cls, fn: "Artifact") -> bytes:
        entry = fn._saved
        if isinstance(entry, bytes):
            return entry
        try:
            if entry.contents is None:
                raise UnsavableError(
                    "PyTorch runs its whole graph, as the FallbackWarning of a call explains"
                )
            if entry.held:
                raise UnsavableError(f"it is tied to the address of the tensor {entry.held[0]}")
            if entry.forward.merges:
                raise UnsavableError(
                    "it writes to inputs that overlap. Pass a clone of one of them"
                )
            data = dumps((entry.contents, fn._casts, fn._holders))
        except UnsavableError as reason:
            raise Error(f"frit: cannot save the function: {reason}.") from reason
        return _digest(data) + data

    @classmethod
    def deserialize_compile_artifacts(cls, data: bytes) -> "Artifact":
        if data[:_DIGEST_BYTES] != _digest(data[_DIGEST_BYTES:]):
            raise Error(
                "frit: the saved function is damaged, or was saved by another build of frit or "
                "version of PyTorch or Python. Compile and save it again."
            )
        contents, casts, holders = pickle.loads(data[_DIGEST_BYTES:])
        # A graph that holds its casts is run without autocast only if that is on as it is loaded.
        with torch.autocast("cpu", enabled=casts):
            return cls(private.function_of_entry(contents), data, holders)


def precompile(compile_with: Callable[[Entry], Function], holders: list[int]) -> Artifact:
    entry = Precompiled()
    try:
        return Artifact(compile_with(entry), entry, holders)
    except private.FloatRestart:
        raise Error(
            "frit: PyTorch needs a constant for a float that `dynamic=True` has made symbolic, and "
            "`aot_compile` cannot start again. Set `torch._dynamo.config.specialize_float = True`."
        ) from None
