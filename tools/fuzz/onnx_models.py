"""Damages ONNX's node cases, and loads and runs them. frit must give results, or a `frit.Error`.

Each runs in a forked child, so that a crash or a hang is reported like any other fault.
"""

import argparse
import contextlib
import copy
import os
import random
import resource
import signal
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx

import frit
from conformance.onnx_cases import arrays_of, cases
from frit.onnx import InferenceSession

_INTEGERS = (0, 1, -1, 2, 3, -2, -4, 7, 64, 2**31, -(2**31), 2**62, 2**63 - 1, -(2**63))
_SECONDS, _BYTES = 20, 6 << 30


def _edit_node(node: Any, names: list[str], dice: random.Random) -> None:
    attribute = dice.choice(node.attribute) if node.attribute else node.attribute.add(name="axis")
    edits: dict[str, Callable[[], object]] = {
        "op": lambda: setattr(node, "op_type", dice.choice(cases()).model.graph.node[-1].op_type),
        "integer": lambda: attribute.MergeFrom(
            onnx.helper.make_attribute(attribute.name, dice.choice(_INTEGERS))
        ),
        "longer": lambda: attribute.ints.append(dice.choice(_INTEGERS)),
        "element": lambda: attribute.ints.__setitem__(0, dice.choice(_INTEGERS)),
        "float": lambda: setattr(attribute, "f", dice.choice([0, -1, 1e30, np.nan])),
        "no attribute": lambda: node.attribute.remove(attribute),
        "no input": lambda: node.input.__delitem__(-1),
        "other input": lambda: node.input.insert(dice.randint(0, 2), dice.choice(names)),
        "no output": lambda: node.output.__delitem__(-1),
        "more outputs": lambda: node.output.append("extra"),
    }
    with contextlib.suppress(IndexError):
        dice.choice(list(edits.values()))()


def _edit_array(x: Any, dice: random.Random) -> Any:
    kind = dice.randrange(4)
    if kind == 0 and x.size > 0 and x.dtype == np.int64:
        x = x.copy()
        x.flat[dice.randrange(x.size)] = dice.choice(_INTEGERS)
        return x
    if kind == 1:
        return np.ones(x.shape, dice.choice([np.float32, np.int64, np.bool_, np.uint8]))
    shape = [dice.choice([0, 1, 2, 3]) for _ in range(dice.choice([x.ndim, dice.randint(0, 4)]))]
    return np.ones(shape, x.dtype)


def damaged(seed: int) -> tuple[bytes, dict[str, Any]]:
    dice = random.Random(seed)
    case = dice.choice(cases())
    model = copy.deepcopy(case.model)
    ports, inputs = model.graph.input, arrays_of(case.data_sets[0][0])
    feed = {port.name: x for port, x in zip(ports, inputs, strict=True)}
    names = ["", *feed, *(name for node in model.graph.node for name in node.output)]
    for _ in range(dice.randint(1, 2)):
        port = dice.choice(ports) if ports else None
        if port and isinstance(x := feed.get(port.name), np.ndarray) and dice.random() < 0.5:
            feed[port.name] = x = _edit_array(x, dice)
            kind = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
            shape = dice.choice([None, [None] * x.ndim])
            port.CopyFrom(onnx.helper.make_tensor_value_info(port.name, kind, shape))
            if dice.random() < 0.3 and x.dtype != object:
                tensor = onnx.numpy_helper.from_array(feed.pop(port.name), port.name)
                model.graph.initializer.append(tensor)
        else:
            _edit_node(dice.choice(model.graph.node), names, dice)
    data = bytearray(model.SerializeToString())
    for _ in range(dice.choice([0, 0, 0, 0, 1, 3])):
        data[dice.randrange(len(data))] = dice.randrange(256)
    return bytes(data), feed


def fault_of(seed: int) -> str:
    data, feed = damaged(seed)
    if (child := os.fork()) == 0:
        signal.alarm(_SECONDS)
        resource.setrlimit(resource.RLIMIT_DATA, (_BYTES, _BYTES))
        try:
            InferenceSession(data).run(None, feed)
        except Exception as error:
            if isinstance(error, frit.InternalError) or not isinstance(error, frit.Error):
                print(f"seed {seed}: {error!r}", flush=True)
                os._exit(1)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return "" if status == 0 else "it raises" if status > 0 else str(signal.strsignal(-status))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first")
    parser.add_argument("--count", type=int, default=1000)
    options = parser.parse_args()
    faults = 0
    for seed in range(options.seed, options.seed + options.count):
        if fault := fault_of(seed):
            faults += 1
            print(
                f"seed {seed}, from {random.Random(seed).choice(cases()).name}: {fault}", flush=True
            )
    print(f"{options.count - faults} pass; {faults} fail")
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
