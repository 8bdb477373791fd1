import os
from collections.abc import Iterator

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--device", help="where the tests make their tensors, such as cuda")


def pytest_configure(config: pytest.Config) -> None:
    os.environ.setdefault("FRIT_CHECK", "passes")
    config.addinivalue_line("markers", "cpu_only: skipped where --device names a GPU")
    if device := config.getoption("--device"):
        torch.set_default_device(device)
        torch.backends.cudnn.allow_tf32 = False


@pytest.fixture(autouse=True)
def suit_the_device(request: pytest.FixtureRequest) -> Iterator[None]:
    if torch.get_default_device().type == "cpu":
        yield
    elif request.node.get_closest_marker("cpu_only"):
        pytest.skip("it is about the CPU")
    else:
        # A GPU's fused attention is a fallback.
        with sdpa_kernel(SDPBackend.MATH):
            yield


# Tests count compiles, and must use no kernel or trace from their user's caches, nor leave one.
os.environ["FRIT_CACHE_DIR"] = ""


@pytest.fixture(autouse=True)
def fresh_start(monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    """A fallback would hide what a test means to check, so a test that wants one must say so."""
    monkeypatch.setenv("FRIT_FALLBACK", "0")
    torch.manual_seed(0)
    yield
    torch.compiler.reset()


@pytest.fixture
def fallbacks_allowed(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("FRIT_FALLBACK")
