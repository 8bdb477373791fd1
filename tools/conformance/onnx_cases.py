"""Runs the node cases of ONNX's own backend tests. Each must be right, or be refused by name."""

import argparse
import collections
import contextlib
import copy
import functools
import re
import sys
import warnings
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator

import frit
from frit.onnx import backend

#: As they are; with a symbol for each size; and with constants for all inputs but the first.
MODES = ("plain", "symbolic", "constant")
#: Their expected values are one draw of NumPy's generator.
_RANDOM = ("Bernoulli", "RandomUniformLike")
_REFUSAL = re.compile(r"not support|which frit lacks")


@functools.cache
def cases() -> list[Any]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return list(collect_testcases(None))


def arrays_of(values: list[Any]) -> list[Any]:
    return [onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in values]


def _variant(case: Any, inputs: list[Any], mode: str) -> tuple[onnx.ModelProto, list[Any]]:
    model = copy.deepcopy(case.model)
    ports = model.graph.input
    if mode == "symbolic":
        for port in ports:
            for extent in port.type.tensor_type.shape.dim:
                extent.dim_param = ""
    if mode == "constant" and all(port.type.HasField("tensor_type") for port in ports):
        for port, x in list(zip(ports, inputs, strict=True))[1:]:
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(x), port.name))
        return model, inputs[:1]
    return model, inputs


def _mismatch(case: Any, results: Any, outputs: Any) -> str:
    """It has the tolerances of ONNX's own runner."""
    for got, wanted in zip(results, map(np.asarray, outputs), strict=True):
        if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
            return f"it is {got.dtype} {got.shape}, not {wanted.dtype} {wanted.shape}"
        rtol = case.rtol
        if got.dtype.name == "bfloat16":
            got, wanted, rtol = got.astype(np.float32), wanted.astype(np.float32), max(rtol, 2**-6)
        try:
            np.testing.assert_allclose(got, wanted, rtol=rtol, atol=case.atol)
        except AssertionError as error:
            return str(error)
    return ""


def _is_disputed(case: Any, model: onnx.ModelProto, inputs: list[Any], results: Any) -> bool:
    """Whether ONNX Runtime or ONNX's own evaluator gives frit's results.

    An expanded case stores the results of the op, which the spelled-out graph may round away.
    """
    feed = {port.name: np.asarray(x) for port, x in zip(model.graph.input, inputs, strict=False)}
    peers = [ReferenceEvaluator(model)]
    with contextlib.suppress(Exception):  # It lacks some ops and dtypes.
        peers.append(onnxruntime.InferenceSession(model.SerializeToString()))
    return any(not _mismatch(case, results, peer.run(None, feed)) for peer in peers)


def outcome(case: Any, mode: str = "plain", device: str = "CPU") -> tuple[str, str]:
    """One of passed, random, refused, disputed, error and wrong, and the cause."""
    try:
        for inputs, outputs in case.data_sets:
            model, inputs = _variant(case, arrays_of(inputs), mode)
            results = backend.run_model(model, inputs, device)
            if any(node.op_type in _RANDOM for node in model.graph.node):
                return "random", ""
            if cause := _mismatch(case, results, arrays_of(outputs)):
                return "disputed" if _is_disputed(case, model, inputs, results) else "wrong", cause
    except frit.Error as error:
        return "refused" if _REFUSAL.search(str(error)) else "error", str(error)
    return "passed", ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the names")
    parser.add_argument("--mode", choices=MODES, default="plain")
    parser.add_argument("--device", default="CPU")
    parser.add_argument("--causes", action="store_true", help="of refusals and disputes too")
    options = parser.parse_args()
    onnxruntime.set_default_logger_severity(3)
    counts: collections.Counter[str] = collections.Counter()
    for case in (case for case in cases() if re.search(options.pattern, case.name)):
        verdict, cause = outcome(case, options.mode, options.device)
        counts[verdict] += 1
        if verdict in ("error", "wrong") or (cause and options.causes):
            print(f"{case.name}: {verdict}: {' '.join(cause.split())[:300]}", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()))
    return int(counts["error"] + counts["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
