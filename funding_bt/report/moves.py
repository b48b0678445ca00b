"""The view of a leaderboard's moves since an earlier run."""

import polars as pl

from funding_bt.report.labels import key_labels, model_names
from funding_bt.report.tables import TableView, number


def moves_view(board: pl.DataFrame) -> TableView:
    """Return the view of a leaderboard that `with_moves` has added to."""
    places, change = key_labels(board), pl.col("rank_change")
    move = (
        pl.when(pl.col("n").is_null()).then(pl.lit("gone"))
        .when(pl.col("previous_n").is_null()).then(pl.lit("new"))
        .when(change < 0).then("up " + number(-change))
        .when(change > 0).then("down " + number(change))
        .when(change == 0).then(pl.lit("="))
    )  # fmt: skip
    columns = places | {
        "#": number("rank"),
        "move": move,
        "model": pl.coalesce(model_names(board), "model"),
        "n": number("n"),
        "skill %": _with_change("skill", 1, 100),
        "CRPS bp": _with_change("crps_bp", 4),
        "RMSE bp": _with_change("rmse_bp", 4),
        "PIT 95 %": _with_change("pit_cover_95", 1, 100),
    }
    notes = ["SIMULATED data."] if board["simulated"].any() else []
    notes.append("Changes are in brackets. Each run is scored on its own targets.")
    if (board["rank"].is_null() & board["n"].is_not_null()).any():
        notes.append("A model with no rank has too few forecasts, and is scored on other targets.")
    return TableView(board, columns, [*places, "move", "model"], notes=notes)


def _with_change(column: str, decimals: int, factor: float = 1) -> pl.Expr:
    change = number(f"{column}_change", decimals, factor=factor, signed=True)
    return number(column, decimals, factor=factor) + (" (" + change + ")").fill_null("")
