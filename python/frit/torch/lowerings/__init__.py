"""The lowerings, one module for each family of ops. frit.torch.registry describes their form."""

import importlib
import pkgutil


def load() -> None:
    for family in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{family.name}")
