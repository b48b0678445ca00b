"""A leaderboard's moves since an earlier run, for people."""

from typing import Any

import polars as pl

from funding_bt.evaluation.leaderboard import GROUP_KEYS
from funding_bt.evaluation.sums import SPEC_KEYS
from funding_bt.report.leaderboard import entrant_name, key_label

_SCORES = {
    "skill %": ("skill", 100, 1),
    "CRPS bp": ("crps_bp", 1, 4),
    "RMSE bp": ("rmse_bp", 1, 4),
    "PIT 95 %": ("pit_cover_95", 100, 1),
}


def moves_view(board: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    keys = [key for key in board.columns if key in (*GROUP_KEYS, *SPEC_KEYS)]
    rows = [
        {key.removesuffix("_hours"): key_label(key, row[key]) for key in keys}
        | {"#": row["rank"], "move": _move(row), "model": entrant_name(row), "n": row["n"]}
        | {name: _with_change(row, *how) for name, how in _SCORES.items()}
        for row in board.to_dicts()
    ]
    notes = ["Changes are in brackets. Each run is scored on its own targets."]
    simulated = ["SIMULATED data."] if board["simulated"].any() else []
    return pl.DataFrame(rows, infer_schema_length=None), simulated + notes


def _move(row: dict[str, Any]) -> str:
    if row["n"] is None or row["previous_n"] is None:
        return "gone" if row["n"] is None else "new"
    if (change := row["rank_change"]) is None:
        return "-"
    return f"up {-change}" if change < 0 else f"down {change}" if change else "="


def _with_change(row: dict[str, Any], key: str, factor: float, decimals: int) -> str:
    if row[key] is None:
        return "-"
    change = row[f"{key}_change"]
    moved = "" if change is None else f" ({change * factor:+z.{decimals}f})"
    return f"{row[key] * factor:z.{decimals}f}{moved}"
