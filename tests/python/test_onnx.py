"""The ONNX front end: a part of ONNX's own cases, and models beside ONNX Runtime."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
import torch
import transformers
from onnx import TensorProto, helper, numpy_helper, parser
from onnxruntime import quantization

import frit
from conformance import onnx_cases
from frit.onnx import InferenceSession, SessionOptions, backend

pytestmark = pytest.mark.cpu_only
HEADER = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1, "local": 1]>\n'


def model_of(text, **weights):
    model = parser.parse_model(HEADER + text)
    model.graph.initializer.extend(
        x if isinstance(x, TensorProto) else numpy_helper.from_array(x, name)
        for name, x in weights.items()
    )
    return model.SerializeToString()


def floats(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def check(model, *feeds, tolerance=1e-5):
    """Gives the kernels that each run compiled."""
    ours, theirs = InferenceSession(model), onnxruntime.InferenceSession(model)
    compiled = []
    for feed in feeds:
        before = frit.stats().compile_seconds
        results = ours.run(None, feed)
        compiled.append(frit.stats().compile_seconds > before)
        for got, wanted in zip(results, theirs.run(None, feed), strict=True):
            np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance, strict=True)
    return compiled


@pytest.mark.parametrize("mode", onnx_cases.MODES)
def test_a_part_of_the_node_cases(mode):
    part = onnx_cases.cases()[onnx_cases.MODES.index(mode) :: 9]
    outcomes = {case.name: onnx_cases.outcome(case, mode) for case in part}
    assert not {name: each for name, each in outcomes.items() if each[0] in ("wrong", "error")}
    assert sum(verdict == "passed" for verdict, _ in outcomes.values()) > 0.7 * len(part)


def test_shape_chains_become_symbols_and_one_compile_serves_all_sizes():
    model = model_of(
        """heads (float[batch, length, 8] x) => (float[batch, 2, length, 4] y, int64[3] shape) {
          shape = Shape(x)
          leading = Shape<end = 2>(x)
          rest = Constant<value_ints = [2, -1]>()
          target = Concat<axis = 0>(leading, rest)
          one = Constant<value_int = 1>()
          zero = Constant<value_int = 0>()
          length = Gather(shape, one)
          places = Range(zero, length, one)
          table = Gather(positions, places)
          placed = Add(x, table)
          product = MatMul(placed, w)
          split = Reshape(product, target)
          y = Transpose<perm = [0, 2, 1, 3]>(split)
        }""",
        w=floats(8, 8),
        positions=floats(64, 8),
    )
    sizes = [(1, 1), *((1 + n % 5, 64 - n) for n in range(50))]
    assert check(model, *({"x": floats(*size, 8)} for size in sizes)) == [True] + [False] * 50


def test_a_named_size_broadcasts_in_the_runs_where_it_is_one_and_may_be_zero():
    model = model_of("f (float[n] a, float[n] b) => (float[?] y) { y = Add(a, b) }")
    pairs = [(3, 3), (1, 4), (4, 1), (1, 1), (0, 0), (0, 1), (5, 5)]
    check(model, *({"a": floats(a), "b": floats(b) + 1} for a, b in pairs))
    with pytest.raises(frit.Error, match=r'Add node "y".*\[2\] with \[3\]'):
        InferenceSession(model).run(None, {"a": floats(2), "b": floats(3)})


def test_only_the_channels_of_a_convolution_and_the_sign_of_a_bound_are_compiled_in():
    model = model_of(
        """f (float[n, c, h, w] x, int64[1] start) => (float[?, ?, ?, ?] y) {
          z = Conv(x, kernel)
          end = Constant<value_ints = [9223372036854775807]>()
          y = Slice(z, start, end)
        }""",
        kernel=floats(4, 3, 3, 3),
    )
    feeds = [{"x": floats(n + 2, 3, n + 4, 9 - n), "start": np.array([-n])} for n in (1, 2, 3)]
    assert check(model, *feeds) == [True, False, False]


def test_sizes_from_the_data_are_symbols_too():
    model = model_of(
        """f (float[n] x) => (float[?] kept, float[?] filled) {
          zero = Constant<value_float = 0.0>()
          is_positive = Greater(x, zero)
          places = NonZero(is_positive)
          tuples = Transpose(places)
          values = GatherND(x, tuples)
          kept = Sqrt(values)
          total = ReduceSum(kept)
          count = Cast<to = 7>(total)
          filled = Expand(total, count)
        }"""
    )
    feeds = [{"x": floats(n) + 1} for n in (9, 30, 17)] + [{"x": -np.ones(4, np.float32)}]
    assert check(model, *feeds) == [True, False, False, True]


def test_branches_loops_and_functions():
    model = model_of(
        """f (float[n] x, int64 passes) => (float[?] grown, float[?] sums) {
          go = Constant<value = bool {1}>()
          grown, sums = Loop(passes, go, x) <body = b (int64 i, bool c, float[?] v)
              => (bool d, float[?] w, float s) {
            s = ReduceSum<keepdims = 0>(v)
            limit = Constant<value_float = 40.0>()
            d = Less(s, limit)
            zero = Constant<value_float = 0.0>()
            is_negative = Less(s, zero)
            w = If(is_negative) <
              then_branch = t () => (float[?] o) { o = local.scaled<by = -2.0>(v) },
              else_branch = e () => (float[?] p) { q = local.scaled(x)
                                                   p = Concat<axis = 0>(v, q) }>
          }>
        }
        <domain: "local", opset_import: ["": 21]>
        scaled <by: float = 3.0> (a) => (b) {
          factor = Constant<value_float: float = @by>()
          b = Mul(a, factor)
        }"""
    )
    check(model, *({"x": floats(n), "passes": np.array(p)} for n in (3, 4, 8) for p in (0, 1, 6)))


@pytest.mark.parametrize(("op", "gates"), [("LSTM", 4), ("GRU", 3), ("RNN", 1)])
def test_recurrence_in_both_directions_over_sequences_of_several_lengths(op, gates):
    model = model_of(
        f"""f (float[steps, batch, 3] x, int32[batch] lengths)
            => (float[?, ?, ?, ?] y, float[?, ?, ?] h) {{
          y, h = {op}<hidden_size = 5, direction = "bidirectional">(x, w, r, b, lengths)
        }}""",
        w=floats(2, 5 * gates, 3),
        r=floats(2, 5 * gates, 5) / 3,
        b=floats(2, 10 * gates),
    )
    feeds = [
        {"x": floats(n, len(each), 3), "lengths": np.int32(each)}
        for n, each in ((4, [4, 2]), (7, [1, 7, 5]))
    ]
    assert check(model, *feeds) == [True, False]


class Images:
    def __init__(self):
        self.feeds = iter([{"x": floats(1, 8, 9, 9)}])

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_quantized_models_multiply_integers(form, tmp_path):
    source, target = tmp_path / "float.onnx", tmp_path / "int8.onnx"
    text = """f (float[n, 8, 9, 9] x) => (float[n, 16] y) {
      c = Conv<pads = [1, 0, 1, 2]>(x, kernel, bias)
      r = Relu(c)
      a = AveragePool<kernel_shape = [2, 2]>(r)
      p = GlobalAveragePool(a)
      rows = Flatten(p)
      scores = MatMul(rows, w)
      y = Softmax(scores)
    }"""
    source.write_bytes(
        model_of(text, kernel=floats(32, 8, 3, 3) / 9, bias=floats(32), w=floats(32, 16) / 6)
    )
    if form == "dynamic":
        quantization.quantize_dynamic(source, target, weight_type=quantization.QuantType.QUInt8)
    else:
        # Seven bits keep ONNX Runtime's sums from saturating on a CPU without VNNI.
        settings = {"per_channel": True, "reduce_range": True}
        quantization.quantize_static(
            source, target, Images(), quantization.QuantFormat[form], **settings
        )
    feed = {"x": floats(3, 8, 9, 9)}
    check(target, feed, tolerance=0.03)
    products = [
        line
        for line in InferenceSession(target).explain(feed).splitlines()
        if line.startswith("  contract ")
    ]
    assert products and all("int32" in line for line in products)


@pytest.mark.parametrize("zero_points", ["", ", zeros"])
def test_weights_of_four_bits(zero_points):
    levels = np.random.default_rng(0).integers(0, 256, (24, 3, 16), np.uint8)
    signed = helper.make_tensor(
        "signed", TensorProto.INT4, (24, 5), levels.tobytes()[:60], raw=True
    )
    model = model_of(
        f"""f (float[n, 80] x) => (float[n, 5] z) {{
          y = com.microsoft.MatMulNBits<K = 80, N = 24, bits = 4, block_size = 32>(
            x, levels, scales{zero_points})
          w = DequantizeLinear<axis = 0, block_size = 16>(signed, blocks)
          z = Einsum<equation = "ij,jk->ik">(y, w)
        }}""",
        levels=levels,
        scales=floats(24 * 3) / 50,
        zeros=levels.ravel()[:48].copy(),
        signed=signed,
        blocks=floats(2, 5),
    )
    check(model, {"x": floats(1, 80)}, {"x": floats(19, 80)}, tolerance=1e-4)


@pytest.mark.filterwarnings("ignore")
def test_an_exported_transformer_is_shared_by_threads(tmp_path):
    config = transformers.BertConfig(hidden_size=16, num_attention_heads=2, num_hidden_layers=1)
    layer = torch.nn.Sequential(transformers.BertModel(config).encoder.layer[0]).eval()
    axes = {"x": {0: "batch", 1: "length"}}
    path = tmp_path / "layer.onnx"
    torch.onnx.export(
        layer, (torch.randn(2, 5, 16),), path, input_names=["x"], dynamic_axes=axes, dynamo=False
    )
    session = InferenceSession(path, SessionOptions(intra_op_num_threads=1))
    assert vars(session.get_inputs()[0]) == {
        "name": "x",
        "type": "tensor(float)",
        "shape": ["batch", "length", 16],
    }
    inputs = [floats(n, 9 - n, 16) for n in range(1, 9)]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda x: session.run(None, {"x": x})[0], inputs)
    for x, y in zip(inputs, results, strict=True):
        torch.testing.assert_close(
            torch.from_numpy(y), layer(torch.from_numpy(x)), atol=1e-5, rtol=1e-4
        )


def test_inputs_of_any_layout_and_outputs_of_their_own():
    session = InferenceSession(
        model_of("f (float[2, 3] x) => (float[2, 3] x, float[70] w) {}", w=floats(70))
    )
    x = floats(3, 2).T
    for given in (x, x.astype(">f4"), x.tolist(), np.ascontiguousarray(x)):
        same, weight = session.run(None, {"x": given})
        np.testing.assert_array_equal(same, x, strict=True)
        np.testing.assert_array_equal(weight, floats(70))
        assert not np.shares_memory(same, given)
        weight[:] = 0
    assert backend.run_node(helper.make_node("Neg", ["a"], ["b"]), [np.int64(3)]).b == -3
