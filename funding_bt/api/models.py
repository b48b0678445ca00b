"""The models that can be run, and testing one for leaks."""

import inspect
from typing import Any

import polars as pl
from msgspec.structs import asdict

from funding_bt.api.boundary import public
from funding_bt.engine.request import resolve_request
from funding_bt.errors import InputError
from funding_bt.models.custom.sources import installed
from funding_bt.models.registry import MODELS


def list_models() -> pl.DataFrame:
    """Each model's name, what it forecasts, and its options with their defaults."""
    built_in = [
        {
            "model": name,
            "description": (inspect.getdoc(kind) or "").splitlines()[0],
            "options": ",".join(f"{key}={value}".lower() for key, value in asdict(kind()).items()),
        }
        for name, kind in MODELS.items()
    ]
    others = (
        {"model": name, "description": f"Installed: {entry.value}", "options": ""}
        for name, entry in installed().items()
        if name not in MODELS
    )
    return pl.DataFrame([*built_in, *others])


@public
def check_model(model: Any, window: str | None = None) -> pl.DataFrame:
    """Test one model, given as to `backtest`, for looking past its origins on simulated markets.

    Each row's `result` is `ok`, `LEAK`, `not repeatable`, `failed` or `no forecasts`.
    """
    from funding_bt.engine.leak_simulation import check_for_leaks

    built = resolve_request({"models": model, "window": window}).models
    if len(built) != 1:
        raise InputError("Name one model to check, as in my_file.py:name.")
    rows = check_for_leaks(*built.popitem())
    return pl.DataFrame(rows, schema_overrides={"detail": pl.String})
