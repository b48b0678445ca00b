"""The models that can be run."""

import inspect

import polars as pl
from msgspec.structs import asdict

from funding_bt.models.registry import MODELS


def list_models() -> pl.DataFrame:
    """Each model's name, what it forecasts, and its options with their defaults."""
    return pl.DataFrame(
        {
            "model": name,
            "description": (inspect.getdoc(kind) or "").splitlines()[0],
            "options": ",".join(f"{key}={value}".lower() for key, value in asdict(kind()).items()),
        }
        for name, kind in MODELS.items()
    )
