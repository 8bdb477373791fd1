"""tools/bench: its checks can fail, and it counts and reports correctly. JAX is not needed."""

import copy
import dataclasses
from xml.etree import ElementTree

import pytest
import torch
from torch import Tensor, nn

from bench import chart, limits, results, side_by_side, training, workloads
from bench.entry import torch_entry

pytestmark = pytest.mark.cpu_only


def row(name: str, seconds: dict[str, float], flops: int = 0) -> results.Row:
    return results.Row(
        name, seconds, flops, flops_per_second=1e11, least_bytes=10**7, copy_seconds=5e-4
    )


WIN = row("win", {"eager": 8e-3, "xla": 4e-3, "frit": 1e-3})
LOSS = row("loss", {"eager": 9e-3, "ort": 1e-3, "frit": 5e-3, "frit+frozen": 4e-3}, flops=10**8)


def test_check_refuses_a_entry_that_skips_an_update() -> None:
    adam, args = workloads.adam_update(64)
    assert side_by_side.updated_arguments(adam, args) == [0, 2, 3]
    side_by_side.check("right", torch_entry(adam), adam, args)
    forgetful = torch_entry(lambda p, grad, m, v: adam(p, grad, m.clone(), v))
    with pytest.raises(side_by_side.WrongResultError, match="forgetful"):
        side_by_side.check("forgetful", forgetful, adam, args)


@pytest.mark.parametrize("scale", [1, torch.nan])
def test_check_refuses_a_remembered_result(scale: float) -> None:
    x = torch.randn(64)
    with pytest.raises(side_by_side.WrongResultError):
        side_by_side.check("stale", torch_entry(lambda _: x.sin() * scale), torch.sin, (x,))


@torch.no_grad()
def test_flops_of_an_mlp_and_of_causal_attention() -> None:
    assert limits.count_flops(*workloads.mlp_batch(2)) == 2 * (4 * 768 * 3072 + 3072)
    attend, _ = workloads.causal_attention()
    operands = tuple(torch.randn(1, 3, 8, 16) for _ in range(3))
    assert limits.count_flops(attend, operands) == 3 * (8 * 9 // 2) * 4 * 16


@torch.no_grad()
def test_bytes_count_updates_and_only_a_table_that_is_read_whole() -> None:
    assert limits.least_bytes(*workloads.adam_update(64)) == (4 + 3) * 64 * 4
    table, head = nn.Embedding(100, 4), nn.Linear(4, 100, bias=False)
    head.weight = table.weight
    tokens = (torch.arange(2),)
    assert limits.least_bytes(table, tokens) == 16 + 2 * 4 * 4
    assert limits.least_bytes(nn.Sequential(table, head), tokens) == 16 + (400 + 200) * 4


def test_table_gives_shares_of_the_larger_limit_and_names_losses() -> None:
    text = results.markdown([WIN, LOSS])
    assert "| win | 8.00 |  |  | 4.00 |  |  | **1.00** |  | 4.00 | copy, 20 GB/s | 50% |" in text
    assert "| **1.00** |  | 5.00 | 4.00 | 0.25 | FMA, 100 GFLOP/s | 25% |" in text
    assert "Slower than XLA: none\n- Slower than ONNX Runtime: loss" in text


def test_summary_of_the_models_leaves_other_workloads_out() -> None:
    ahead = row("ahead", {"ort": 9e-3, "openvino": 8e-3, "frit": 1e-2, "frit+frozen": 5e-4})
    models = [dataclasses.replace(each, is_model=True) for each in (ahead, LOSS)]
    text = results.summary([WIN, *models])
    assert "frit frozen over the best peer: geometric mean 2.00, worst 0.25 (loss)" in text
    assert "frit over the best peer: geometric mean 0.40, worst 0.20 (loss)" in text
    assert "Slower than OpenVINO: none" in text


@torch.no_grad()
def test_only_an_int8_workload_has_the_wider_tolerance() -> None:
    original, args = workloads.mlp_batch(2)
    quantized, _ = workloads.in_int8(copy.deepcopy(original), args)
    side_by_side.check("float", torch_entry(original), quantized, args)
    with pytest.raises(side_by_side.WrongResultError):
        side_by_side.check("int8", torch_entry(quantized), original, args)
    with pytest.raises(side_by_side.WrongResultError):
        side_by_side.check("scaled", torch_entry(lambda x: quantized(x) * 1.05), quantized, args)


def test_chart_draws_a_win_and_a_loss_on_opposite_sides() -> None:
    shapes = {each.get("fill"): each for each in ElementTree.fromstring(chart.svg([WIN, LOSS]))}
    win, loss = (
        {key: float(shapes[fill].attrib[key]) for key in ("x", "width")}
        for fill in (chart.WIN, chart.LOSS)
    )
    assert loss["x"] + loss["width"] == win["x"]
    assert loss["width"] == win["width"] > 0


def test_gradient_error_sees_a_small_parameter_and_forgives_a_zero_one() -> None:
    def error(small: float, zero: float) -> float:
        def gradients(*values: float) -> list[Tensor]:
            return [torch.full((4,), float(value)) for value in (100, 1, 1, *values)]

        return training.gradient_error(gradients(small, zero), gradients(0.1, 0))

    assert error(0.1, 1e-9) < 1e-6
    assert error(0.11, 0) == pytest.approx(0.1, rel=1e-3)


def test_peak_memory_sees_what_was_freed_again_but_not_an_earlier_peak() -> None:
    torch.ones(256 << 20, dtype=torch.uint8)
    at_rest, peak = training.resident_memory(lambda: torch.ones(64 << 20, dtype=torch.uint8))
    assert 48 << 20 < peak - at_rest < 128 << 20
