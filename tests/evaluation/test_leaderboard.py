import numpy as np
import polars as pl
import pytest
from builders import BP, points, rough_market

from funding_bt import backtest, leaderboard
from funding_bt.evaluation import leaderboard as ranking
from funding_bt.evaluation.calibration import pit_histogram
from funding_bt.evaluation.matrices import score_matrices
from funding_bt.evaluation.sums import sum_scores


def board(*blocks, **options):
    rows = ranking.leaderboard(
        sum_scores(score_matrices(("", block) for block in blocks)), **options
    )
    return {(row["venue"], row["model"]): row for row in rows.to_dicts()}


def test_models_are_compared_on_shared_targets_only():
    rows = board(points("a", [1, 1, 1, 1, 20]), points("b", [2, 2, 2, 2, None]))
    a, b = rows["gate", "a"], rows["gate", "b"]
    assert (a["rank"], a["n"], a["forecasts"], a["mae_bp"]) == (1, 4, 5, pytest.approx(1))
    assert (b["rank"], b["n"], b["forecasts"], b["mae_bp"]) == (2, 4, 4, pytest.approx(2))


def test_a_thin_model_is_unranked_and_cannot_shrink_the_sample():
    rows = board(points("last", [2, 2, 9]), points("thin", [1, 1, None]))
    assert [(row["rank"], row["n"]) for row in rows.values()] == [(1, 3), (None, 2)]
    assert rows["gate", "thin"]["skill"] == pytest.approx(0.5)


def test_no_shared_target_means_no_rank():
    rows = board(points("a", [1, None]), points("b", [None, 2]))
    assert [(row["rank"], row["n"]) for row in rows.values()] == [(None, 1), (None, 1)]


def test_skill_is_a_geometric_mean_over_contracts():
    losses = {"A": (2, 1), "B": (1, 8), "C": (0, 5), "D": (3, 0)}
    tables = [
        points(model, [loss] * 3, symbol)
        for symbol, pair in losses.items()
        for model, loss in zip(("last", "m"), pair, strict=True)
    ]
    assert board(*tables)["gate", "m"]["skill"] == pytest.approx(1 - (0.5 * 8 * 0.01) ** (1 / 3))
    assert board(*tables[4:6])["gate", "m"]["skill"] is None


def test_the_metric_decides_the_order_and_ties_share_a_rank():
    tables = points("steady", [2, 2, 2]), points("spiky", [0, 0, 5]), points("twin", [0, 0, 5])
    assert [row["rank"] for row in board(*tables).values()] == [1, 1, 3]
    assert next(iter(board(*tables, metric="rmse"))) == ("gate", "steady")


def test_pooled_rows_weigh_targets_equally_and_need_several_venues():
    gate, binance = points("a", [1]), points("a", [3, 3, 3], venue="binance")
    assert list(board(gate)) == [("gate", "a")]
    rows = board(gate, binance, points("b", [1]))
    assert rows["pooled", "a"]["mae_bp"] == pytest.approx(2.5)
    assert (rows["pooled", "a"]["forecasts"], rows["pooled", "b"]["rank"]) == (4, None)


@pytest.mark.parametrize(
    ("low", "high", "shares"),
    [(0.2, 0.8, [0, 1 / 3, 1 / 3, 1 / 3, 0]), (0, 1, [0.2] * 5), (1, 1, [0, 0, 0, 0, 1])],
)
def test_ties_spread_over_the_pit_histogram(low, high, shares):
    assert pit_histogram(np.full(1, float(low)), np.full(1, float(high)), 5) == pytest.approx(
        shares
    )


def test_the_leaderboard_equals_plain_means_of_the_forecast_table():
    run = backtest("binance", data=rough_market(4))
    table = run.forecasts.hstack(run.scores().select("crps", "log_score", "pit_low", "pit_high"))
    table = table.filter(pl.len().over("symbol", "target") == table["model"].n_unique())
    rows = table.filter(model="ou").to_pandas()
    got = run.leaderboard().filter(model="ou").row(0, named=True)

    error = (rows["mean"] - rows.actual) / BP
    draws = np.linspace(rows.pit_low, rows.pit_high, 2001)
    last = table.filter(model="last").to_pandas()
    ratios = rows.groupby("symbol").crps.mean() / last.groupby("symbol").crps.mean()
    expected = {
        "n": len(rows),
        "rmse_bp": np.sqrt((error**2).mean()),
        "mae_bp": error.abs().mean(),
        "crps_bp": rows.crps.mean() / BP,
        "log_score": rows.log_score.mean(),
        "ruled_out": rows.log_score.isna().sum(),
        "skill": 1 - np.exp(np.log(ratios).mean()),
        "cover_80": rows.actual.between(rows.q10 - 1e-9, rows.q90 + 1e-9).mean(),
    }
    assert {key: got[key] for key in expected} == pytest.approx(expected)
    assert got["pit_cover_50"] == pytest.approx((abs(draws - 0.5) <= 0.25).mean(), abs=1e-3)
    assert run.pit_histogram(4).filter(model="ou")["share"].sum() == pytest.approx(1)


def test_runs_side_by_side_share_their_targets():
    short, long = (
        backtest("gate", sample=True, models=["last", "ou"], window=window, out=window)
        for window in ("120h", "168h")
    )
    rows = leaderboard(short, "168h")
    assert sorted(rows["run"]) == ["120h", "120h", "168h", "168h"]
    assert rows["n"].to_list() == [276] * 4
    assert rows.filter(run="168h")["crps_bp"].to_list() == pytest.approx(
        long.leaderboard()["crps_bp"].to_list()
    )


def test_runs_on_different_outcomes_are_not_ranked_together():
    runs = [
        backtest("binance", simulation={"seed": s, "level_bp": -20}, models="last") for s in (1, 2)
    ]
    assert leaderboard(*runs)["rank"].to_list() == [None, None]


@pytest.mark.parametrize(("by", "groups"), [("symbol", 3), ("venue,month", 1), (["week"], 5)])
def test_groups_partition_the_targets(by, groups):
    rows = backtest("gate", sample=True, models="last").leaderboard(by)
    assert (len(rows), rows["n"].sum()) == (groups, 276)
