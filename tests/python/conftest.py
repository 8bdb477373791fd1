from collections.abc import Iterator

import pytest
import torch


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
