"""Quantized models and ops give eager's values, each from one program with no fallback."""

import copy
import os
import subprocess
import sys

import pytest
import torch
import torch.ao.quantization.fx._decomposed
from torch import nn
from torch._higher_order_ops.out_dtype import out_dtype
from torchao import quantization as ao
from torchao.prototype.quantization.int4.inference_workflow import PrototypeInt4WeightOnlyConfig

from frit import _native as native
from support import check, check_call, compile_whole, leaf

pytestmark = pytest.mark.cpu_only

aten, ops = torch.ops.aten, torch.ops.quantized_decomposed
EXACT = {"rtol": 0, "atol": 0}
INT8 = -128, 127, torch.int8
QUIET = {"set_inductor_config": False}
CONFIGS = {
    "int8": ao.Int8WeightOnlyConfig(**QUIET),
    "int8 groups": ao.Int8WeightOnlyConfig(granularity=ao.PerGroup(32), **QUIET),
    "dynamic int8": ao.Int8DynamicActivationInt8WeightConfig(**QUIET),
    "asymmetric int8": ao.Int8DynamicActivationInt8WeightConfig(
        act_mapping_type=ao.MappingType.ASYMMETRIC, **QUIET
    ),
    "static int8": ao.Int8StaticActivationInt8WeightConfig(
        torch.full((1, 1, 1), 0.03), granularity=ao.PerTensor(), **QUIET
    ),
    "packed int4": PrototypeInt4WeightOnlyConfig(group_size=32, **QUIET),
    "int3": ao.IntxWeightOnlyConfig(torch.int3, ao.PerGroup(32)),
    "dynamic int4": ao.Int8DynamicActivationIntxWeightConfig(torch.int4, ao.PerGroup(32)),
}


@pytest.fixture
def programs(monkeypatch):
    """For each program that is compiled, the dtype and size of each of its constants."""
    seen, build = [], native.Program

    def record(inputs, results, writes, symbols, constants, *rest, **settings):
        seen.append([(inputs[at][0].dtype, inputs[at][0].numel()) for at in constants])
        return build(inputs, results, writes, symbols, constants, *rest, **settings)

    monkeypatch.setattr(native, "Program", record)
    return seen


def quantized(name, dtype=torch.float32):
    model = nn.Sequential(nn.Linear(64, 80)).to(dtype).requires_grad_(False)
    ao.quantize_(model, CONFIGS[name])
    assert type(model[0].weight) is not nn.Parameter
    return model


def integers(*shape, dtype=torch.int8):
    return torch.randint(256, shape).to(dtype)


@pytest.mark.parametrize("name", CONFIGS)
def test_torchao_model_is_one_program(name, programs):
    check(quantized(name), torch.randn(2, 5, 64))
    assert len(programs) == 1


@pytest.mark.parametrize("name", ["int8", "dynamic int8", "packed int4"])
def test_torchao_model_in_bfloat16_with_symbolic_sizes(name, programs):
    model = quantized(name, torch.bfloat16)
    compiled = compile_whole(model, dynamic=True)
    for rows in (3, 17):
        check_call(compiled, model, torch.randn(rows, 64).bfloat16())
    assert len(programs) == 1


@pytest.mark.parametrize("name", ["int8", "dynamic int8", "packed int4", "int3"])
def test_frozen_weights_stay_narrow_and_follow_a_change(name, programs):
    model, x = quantized(name), torch.randn(5, 64)
    compiled = compile_whole(model, options={"freezing": True})
    check_call(compiled, model, x)
    dtype, _ = max(programs[-1], key=lambda constant: constant[1])
    assert native.size_of(dtype) == 1
    model[0].weight.qdata[-1] = 3
    check_call(compiled, model, x)
    # It differs only past the first bytes, so only the weight's version tells.
    state = copy.deepcopy(model.state_dict())
    state["0.weight"].qdata[-1] = 5
    model.load_state_dict(state)
    check_call(compiled, model, x)


def test_buffer_that_is_written_beside_frozen_quantized_weights(programs):
    model, x = quantized("int8"), torch.randn(5, 64)
    model.register_buffer("total", torch.zeros(5, 80))
    compiled = compile_whole(lambda x: model.total.add_(model(x)) * 1, options={"freezing": True})
    for calls in (1, 2, 3):
        torch.testing.assert_close(compiled(x), model(x) * calls)
    (constants,) = programs
    assert max(constants, key=lambda constant: constant[1]) == (native.DType.Int8, 64 * 80)


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8])
def test_integer_product(dtype):
    def products(a, b):
        return torch._int_mm(a, b), out_dtype(aten.mm.default, torch.int32, a, b)

    check(products, integers(19, 72, dtype=dtype), integers(40, 72).t())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_int8_weights(dtype):
    x, scales = torch.randn(5, 64).to(dtype), (torch.rand(24) / 128).to(dtype)
    check(lambda *args: aten._weight_int8pack_mm(*args), x, integers(24, 64), scales)


# A process has one instruction set. The sizes are a part of a block, whole blocks, and both.
PACK_INT4 = """
import sys, torch
torch.manual_seed(0)
aten, x, cases = torch.ops.aten, torch.randn(5, 96), []
for columns in (16, 128, 176):
    levels = torch.randint(16, (columns, 96), dtype=torch.int32)
    packed = aten._convert_weight_to_int4pack_for_cpu(levels, 1)
    args = x, packed, 32, torch.randn(3, columns, 2) / 64
    cases.append((args, aten._weight_int4pack_mm_for_cpu(*args)))
torch.save((torch.backends.cpu.get_cpu_capability(), cases), sys.argv[1])
"""


@pytest.mark.parametrize("capability", ["avx2", "default"])
def test_int4_weights_as_other_instruction_sets_pack_them(capability, tmp_path, monkeypatch):
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        pytest.skip("it needs AVX2")
    settings = os.environ | {"ATEN_CPU_CAPABILITY": capability}
    subprocess.run([sys.executable, "-c", PACK_INT4, tmp_path / "cases"], env=settings, check=True)
    reported, cases = torch.load(tmp_path / "cases")
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: reported)
    compiled = compile_whole(lambda *args: aten._weight_int4pack_mm_for_cpu(*args), dynamic=False)
    for args, want in cases:
        torch.testing.assert_close(compiled(*args), want)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_per_tensor(dtype, programs):
    def function(x, low, high):
        fixed = ops.quantize_per_tensor(x, 0.013, 3, *INT8)
        results = [fixed, ops.dequantize_per_tensor(fixed, 0.013, 3, *INT8, out_dtype=dtype)]
        for choose in (ops.choose_qparams, ops.choose_qparams_symmetric):
            scale, zero = choose.tensor(x, 0, 255, 1e-7, torch.uint8)
            for overload, *bounds in (("tensor", 0, 255), ("tensor2", low, high)):
                args = scale, zero, *bounds, torch.uint8
                levels = getattr(ops.quantize_per_tensor, overload)(x, *args)
                values = getattr(ops.dequantize_per_tensor, overload)(
                    levels, *args, out_dtype=dtype
                )
                results += [scale, zero, levels, values]
        return results

    compiled, bounds = compile_whole(function), (torch.tensor([5]), torch.tensor([200]))
    for x in (torch.randn(70, 33), torch.rand(70, 33) + 1, torch.zeros(70, 33)):
        check_call(compiled, function, x.to(dtype).t(), *bounds, **EXACT)
    assert len(programs) == 1


def test_per_channel_per_token_and_per_group(programs):
    def function(x, scales, zeros):
        args = scales[:, 0], zeros[:, 0], 0, *INT8
        channels = ops.quantize_per_channel(x, *args)
        results = [channels, ops.dequantize_per_channel(channels, *args)]
        for choose in (ops.choose_qparams_per_token, ops.choose_qparams_per_token_asymmetric):
            chosen = choose(x, torch.int8)
            tokens = ops.quantize_per_token(x, *chosen, *INT8)
            results += [*chosen, tokens, ops.dequantize_per_token(tokens, *chosen, *INT8, x.dtype)]
        args = scales, zeros, -8, 7, torch.int8, 16
        groups = ops.quantize_per_channel_group(x, *args)
        return *results, groups, ops.dequantize_per_channel_group(groups, *args, x.dtype)

    scales, zeros = torch.rand(30, 4) / 4 + 0.01, torch.randint(-3, 4, (30, 4))
    check(function, torch.randn(30, 64), scales, zeros, **EXACT)
    assert len(programs) == 2  # The check for NaN ends the first.


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
def test_fake_quantization_and_its_gradient(dtype):
    def function(scales, zeros, a, b, c, d):
        return (
            torch.fake_quantize_per_tensor_affine(a, 0.1, 3, 0, 15),
            torch.fake_quantize_per_tensor_affine(b, scales[:1], zeros[:1], -8, 7),
            torch.fake_quantize_per_channel_affine(c, scales, zeros, 1, -8, 7),
            torch.fake_quantize_per_channel_affine(d, scales, zeros + 0.25, 1, -8, 7),
        )

    x = torch.randn(4, 6, 50)
    x[0, 0, :3] = torch.tensor([0.25, 0.35, torch.nan])
    scales, zeros = torch.rand(6) / 4 + 0.01, torch.randint(-3, 4, (6,), dtype=torch.int32)
    inputs = [x.to(dtype, copy=True).requires_grad_() for _ in range(4)]
    check(function, scales, zeros, *inputs, **EXACT)


def test_values_that_eager_refuses_are_refused():
    def channels(x, zeros):
        return torch.fake_quantize_per_channel_affine(x, torch.ones(2), zeros, 0, 0, 255)

    def groups(x):
        return ops.quantize_per_channel_group(x, torch.ones(2, 1), torch.zeros(2, 1), *INT8, 16)

    with pytest.raises(RuntimeError, match="zero_point"):
        compile_whole(channels)(torch.ones(2, 16), torch.tensor([0, 300], dtype=torch.int32))
    with pytest.raises(RuntimeError, match="has NaN"):
        compile_whole(groups)(torch.full((2, 16), torch.nan))


def test_decomposed_fake_quantization_and_its_gradient():
    scales, zeros = torch.rand(6) / 4 + 0.01, torch.randint(-3, 4, (6,))
    check(lambda x: ops.fake_quant_per_channel(x, scales, zeros, 0, -8, 7), leaf(6, 50), **EXACT)
