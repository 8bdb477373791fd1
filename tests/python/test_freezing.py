"""What is folded and packed follows every change to the parameters."""

import copy
import gc
import weakref
from collections.abc import Callable

import pytest
import torch
from torch import Tensor, nn

import frit
from frit.torch.frontend import freezing
from support import compile_whole


def frozen(function: Callable) -> Callable:
    return torch.no_grad()(compile_whole(function, options={"freezing": True}))


def make_model() -> nn.Module:
    return nn.Sequential(nn.Linear(96, 96), nn.BatchNorm1d(96), nn.Linear(96, 40)).eval()


@pytest.fixture
def folds(monkeypatch: pytest.MonkeyPatch) -> list[int]:
    """How many parameters each fold took."""
    counts, fold = [], freezing._Split.fold
    monkeypatch.setattr(
        freezing._Split, "fold", lambda self, each: counts.append(len(each)) or fold(self, each)
    )
    return counts


def step(model: nn.Module, compiled: bool = False, **settings: bool) -> None:
    """It changes only the last row of one weight."""
    weight = model[0].weight
    weight.grad = torch.zeros_like(weight)
    weight.grad[-1] = 1
    optimizer = torch.optim.SGD([weight], lr=1.0, **settings)
    torch.compile(optimizer.step, backend="frit", disable=not compiled)()


def replace_data_twice(model: nn.Module) -> None:
    """The second may get the address of the original."""
    for _ in range(2):
        changed = model[0].weight.detach().clone()
        changed[-1] += 1
        model[0].weight.data = changed


def calibrate(model: nn.Module) -> None:
    model.train()(torch.randn(8, 96) + 3)
    model.eval()


CHANGES = {
    "in place": lambda model: model[0].weight.detach()[-1].add_(1),
    "loaded": lambda model: model.load_state_dict(make_model().state_dict()),
    "assigned": lambda model: model.load_state_dict(make_model().state_dict(), assign=True),
    "new data": replace_data_twice,
    "foreach step": lambda model: step(model, foreach=True),
    "fused step": lambda model: step(model, fused=True),
    "compiled step": lambda model: step(model, compiled=True),
    "another graph": lambda model: compile_whole(lambda w: w[-1].add_(1))(model[0].weight.detach()),
    "another graph's data": lambda model: compile_whole(lambda w: w.data[-1].add_(1))(
        model[0].weight
    ),
    "data": lambda model: model[2].weight.data.mul_(2),
    "statistics": calibrate,
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_seen(name: str, folds: list[int]) -> None:
    if name in ("data", "statistics") and torch.get_default_device().type != "cpu":
        pytest.skip("only a CPU's tensors are read")
    model, x = make_model(), torch.randn(32, 96)
    compiled = frozen(lambda x: model(x))
    compiled(x)
    CHANGES[name](model)
    for _ in range(2):
        torch.testing.assert_close(compiled(x), model(x), rtol=1e-4, atol=1e-4)
    assert folds == [8, 8]


@pytest.mark.parametrize("name", ["in place", "new data", "new buffer"])
def test_what_keeps_changing_thaws_alone(name: str, folds: list[int]) -> None:
    def new_buffer(model: nn.Module) -> None:
        model[1].running_var = model[1].running_var + 1

    model, x = make_model(), torch.randn(32, 96)
    compiled = frozen(lambda x: model(x))
    for _ in range(10):
        torch.testing.assert_close(compiled(x), model(x), rtol=1e-4, atol=1e-4)
        CHANGES.get(name, new_buffer)(model)
    assert folds == [8, 8, 8, 7]


def test_weights_that_change_seldom_stay_frozen(folds: list[int]) -> None:
    model, x = nn.Linear(8, 8), torch.randn(2, 8)
    compiled = frozen(lambda x: model(x))
    for _ in range(5):
        for _ in range(250):
            compiled(x)
        model.reset_parameters()
    assert folds == [2] * 5


@torch.inference_mode()
def test_weights_that_have_no_version() -> None:
    model, x = make_model(), torch.randn(32, 96)
    compiled = frozen(lambda x: model(x))
    for _ in range(2):
        torch.testing.assert_close(compiled(x), model(x), rtol=1e-4, atol=1e-4)
        model[0].weight[-1] += 1


@pytest.mark.filterwarnings("ignore::frit.FallbackWarning")
@pytest.mark.usefixtures("fallbacks_allowed")
def test_only_parameters_freeze_in_a_graph_with_effects(folds: list[int]) -> None:
    scale = nn.Parameter(torch.rand(1))

    def function(x: Tensor, y: Tensor) -> Tensor:
        return scale.exp() * torch.linalg.cholesky(x + 1) * y.sin()

    compiled = frozen(function)
    for _ in range(3):
        x, y = torch.eye(3) + torch.rand(()), torch.rand(3)
        torch.testing.assert_close(compiled(x, y), function(x, y))
    assert folds == [1]


class _Factored(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.left = nn.Parameter(torch.randn(40, 3))
        self.right = nn.Parameter(torch.randn(3, 40))
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        self.calls += 1
        weight = (self.left @ self.right).softmax(0) * torch.arange(40)
        return x @ weight.t() + self.calls.sqrt(), self.left * 2


@torch.no_grad()
def test_freezing_folds_once_for_each_set_of_parameters() -> None:
    compiled = compile_whole(lambda model, x: model(x), options={"freezing": True})
    x = torch.randn(2, 40)
    for model in (_Factored(), _Factored()):
        twin = copy.deepcopy(model)
        launches = []
        for _ in range(3):
            before = frit.stats().kernels_launched
            results = compiled(model, x)
            launches.append(frit.stats().kernels_launched - before)
            torch.testing.assert_close(results, twin(x), rtol=1e-5, atol=1e-4)
            results[1].zero_()
        assert launches[0] > launches[1] == launches[2]

    watched = weakref.ref(model.right)
    del model
    gc.collect()
    assert watched() is None
