"""The views of a comparison's tables."""

from collections.abc import Mapping

import polars as pl

from funding_bt.errors import counted
from funding_bt.evaluation.comparison import ComparisonResults
from funding_bt.report.labels import LOSS_NAMES, SIMULATED, group_keys, key_labels
from funding_bt.report.leaderboard import NOMINAL
from funding_bt.report.tables import TableView, if_flagged, number, yes_or_no


def comparison_views(results: ComparisonResults) -> list[TableView]:
    """Return a view of each table that has rows."""
    design, tables, loss = results.design, results.tables, LOSS_NAMES[results.design.loss]
    models, pairs = tables["models"], tables["pairs"]
    mean_loss = {f"{loss} bp": number("loss_bp", 4)}
    views = [
        cohort_view(
            "Model confidence set, and each half of the targets",
            models.drop_nulls("rank"),
            ["model"],
            {"#": number("rank")} | mean_loss | {
                "p": _p_value("mcs_p"),
                "in set": yes_or_no("in_set"),
                "1st half bp": number("first_half_bp", 4),
                "1st #": number("first_half_rank"),
                "2nd half bp": number("second_half_bp", 4),
                "2nd #": number("second_half_rank"),
            },
            f"A model with p of {design.level:g} or more cannot be ruled out as the best. The "
            f"halves are ranked by mean {loss}.",
        ),
        cohort_view(
            "Unranked, and scored on other targets",
            models.filter(pl.col("rank").is_null()),
            ["model", "rival"],
            {"n": number("n")} | mean_loss | {
                "rival bp": number("rival_loss_bp", 4),
                "would rank": number("rank_on_shared"),
            },
            "The rival is the best ranked model on the targets that this one shares with them.",
        ),
        cohort_view(
            f"Diebold–Mariano: {pairs['significant'].sum()} of "
            f"{counted(pairs['p'].count(), 'test')} significant after Holm",
            pairs,
            ["model", "baseline"],
            {"n": number("n")} | mean_loss | {
                "baseline bp": number("baseline_bp", 4),
                "DM": number("dm_corrected", 2),
                "lags": number("lags"),
                "Holm p": _p_value("p_holm"),
                "differs": yes_or_no("significant"),
            },
            "A negative DM favours the model. The tests are two-sided.",
        ),
        cohort_view(
            "Does the best of all that were tried beat the baseline?",
            tables["searches"],
            ["baseline"],
            {
                "tried": number("candidates"),
                "days": number("days"),
                "block": number("block_days"),
                "Reality Check p": _p_value("reality_check_p"),
                "SPA p": _p_value("spa_p"),
            },
            "White's Reality Check and Hansen's SPA, on daily mean losses. A small p says yes. "
            "A poor, erratic model can hide a good one from the Reality Check, but not from SPA.",
        ),
        _coverage_view(tables["coverage"]),
    ]  # fmt: skip
    return [view for view in views if len(view.table)]


def cohort_view(
    title: str, table: pl.DataFrame, words: list[str], figures: Mapping[str, pl.Expr], note: str
) -> TableView:
    """Return a view whose rows open with their cohort's name, and then the columns `words`."""
    alone = [pl.col("run") + " alone"] if "run" in table.columns else []
    place = pl.concat_str(*key_labels(table).values(), *alone, separator=", ", ignore_nulls=True)
    if table["simulated"].all():
        title += SIMULATED
    else:
        place += if_flagged("simulated", " (simulated)")
    named = {"where": place} | {name: pl.col(name) for name in words}
    return TableView(table, {**named, **figures}, named, title, [note] if note else [])


def _p_value(column: str) -> pl.Expr:
    return pl.when(pl.col(column) < 1e-4).then(pl.lit("<0.0001")).otherwise(number(column, 4))


def _coverage_view(coverage: pl.DataFrame) -> TableView:
    """Return the view of the band tests, with each model's bands side by side."""
    figures = {
        "PIT cover %": number("cover", 1, factor=100),
        "Kupiec p": number("kupiec_p", 3),
        "Christoffersen p": number("christoffersen_p", 3),
    }
    keys = [*group_keys(coverage), *{"run"} & {*coverage.columns}, "simulated", "model"]
    models = (
        coverage.with_columns(**figures)
        .group_by(keys, maintain_order=True)
        .agg(pl.first("n"), pl.col(list(figures)).fill_null("-").str.pad_start(4).str.join(" / "))
    )
    overlap = " At a horizon, this table has only the targets that do not overlap."
    return cohort_view(
        f"Calibration of the {NOMINAL}% bands",
        models,
        ["model"],
        {"n": number("n")} | {name: pl.col(name) for name in figures},
        "A small Kupiec p says that the cover is off, and a small Christoffersen p that misses "
        "come in runs." + overlap * (coverage["horizon_hours"].count() > 0),
    )
