"""`compare`, and tables of forecasts that were made elsewhere."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from builders import BP, points, rough_market, sources

from funding_bt import InputError, backtest, compare, leaderboard, write_report
from funding_bt.evaluation.comparison import run_tests
from funding_bt.evaluation.design import Design
from funding_bt.evaluation.significance import diebold_mariano
from funding_bt.report.verdict import verdict


def said(*blocks):
    return " ".join(verdict(run_tests(sources(*blocks), Design())))


def test_the_verdict_names_the_best_and_its_equals():
    noise = np.random.default_rng(0).exponential(1, (3, 150))
    text = said(points("a", noise[0]), points("b", noise[1]), points("last", noise[2] + 1))
    assert "is best by CRPS on 150 targets" in text
    assert text.endswith(("told apart from a.", "told apart from b."))
    assert "beats every other" in said(points("a", noise[0]), points("last", noise[2] + 1))
    assert "too few days" in said(points("a", noise[0, :9]), points("last", noise[2, :9]))
    assert "none can be called best" in said(points("a", [1, None]), points("b", [None, 2]))
    assert "Not ranked, for too few forecasts: b" in said(
        points("a", [1, 1, 10]), points("b", [2, 2, None])
    )


def test_a_leader_by_skill_that_loses_on_the_mean_is_not_called_best():
    noise = np.random.default_rng(1).exponential(0.1, (4, 90))
    blocks = [
        points(model, level + own, symbol)
        for (model, symbol, level), own in zip(
            [("last", "CALM", 1), ("a", "CALM", 0), ("last", "WILD", 50), ("a", "WILD", 60)],
            noise,
            strict=True,
        )
    ]
    assert "no model is clearly best" in said(*blocks)


def test_a_perfect_baseline_leaves_skill_undefined():
    findings = run_tests(sources(points("last", [0] * 60), points("a", [1] * 60)), Design())
    assert findings.tables["models"].select("model", "skill", "in_set").rows() == [
        ("last", None, True),
        ("a", None, False),
    ]


def test_the_tables_equal_plain_sums_over_common_targets():
    run = backtest("binance", data=rough_market(4, days=40))
    result = compare(run, baseline="ewma", models="ou")
    scores = run.scores().filter(pl.len().over("symbol", "target") == 7)
    wide = scores.pivot("model", index=["symbol", "target"], values="crps")
    by_time = wide.group_by("target").agg(pl.sum("ou", "ewma"), n=pl.len()).sort("target")
    plain = diebold_mariano(*(by_time[name].to_numpy() for name in ("ou", "ewma", "n")), 1)
    (pair,) = result.pairs.to_dicts()
    assert (pair["n"], pair["dm"]) == (len(wide), pytest.approx(plain.statistic))

    board, ours = (
        t.filter(model="ou").row(0, named=True) for t in (run.leaderboard(), result.models)
    )
    assert (ours["rank"], ours["loss_bp"]) == (board["rank"], pytest.approx(pair["loss_bp"]))
    early = wide.filter(pl.col("target") <= wide["target"].sort()[(len(wide) - 1) // 2])
    assert ours["first_half_bp"] == pytest.approx(early["ou"].mean() / BP)
    covers = [board[f"pit_cover_{level}"] for level in (50, 80, 95)]
    assert result.coverage["cover"].to_list() == pytest.approx(covers, abs=0.04)


def test_overlapping_horizons_get_longer_lags_and_blocks():
    run = backtest(
        "hyperliquid", simulation={"days": 60}, models=["last", "ou"], horizons=["3d", "20d"]
    )
    result = compare(run)
    assert result.pairs["lags"][0] >= 3 * 71
    assert result.searches["block_days"].to_list() == [9, None]
    assert result.coverage["n"][0] in (3 * 16, 3 * 17)
    assert "too few days" in result.verdict[1]


def test_every_format_and_several_runs(cli):
    for name in ("a", "b"):
        cli("backtest --venue gate --venue okx --sample --model last --model ou --out", name)
    assert cli("compare a").stdout.startswith("gate (SIMULATED data): ou is best by CRPS")
    assert max(map(len, cli("compare a").stdout.splitlines())) <= 100
    found = json.loads(cli("compare a b --format json").stdout)
    assert [row["p"] for row in found["pairs"] if row["model"] == "last (b)"] == [1, 1, 1]
    assert "told apart from ou (b)" in found["verdict"][2]
    table = pl.read_csv(cli("compare a --format csv --by symbol").stdout.encode())
    assert table.filter(table="pairs").height == 6
    assert "| --- |" in cli("compare a --format markdown").stdout
    assert "Did you mean 'last'" in cli("compare a --baseline lost", status=2).stderr
    assert "level" in cli("compare a --level 5", status=2).stderr


def test_the_papers_experiment():
    run = backtest(scenario="premium-integral")
    assert "no replication" in run.notes[0]
    result = compare(run)
    assert (len(result.pairs), set(result.pairs["model"])) == (27, {"ou"})
    searched = result.searches.filter(venue="pooled").row(0, named=True)
    assert (searched["baseline"], searched["candidates"], searched["days"]) == ("last", 20, 31)
    assert len(compare(backtest(scenario="premium-integral", models=["last", "ewma"])).pairs) == 9


@pytest.fixture
def exported():
    """A run, and `ou`'s own forecasts as someone else's table."""
    run = backtest("gate", sample=True, models=["last", "ou:input=rates"], out="run")
    table = run.forecasts.filter(model="ou:input=rates")
    return run, table.select("symbol", "origin", "target", "mean", "q10", "q50", "q90")


def scores(board, model):
    return board.filter(model=model).select("n", "rmse_bp", "crps_bp", "pit_cover_80").row(0)


def test_a_table_of_quantiles_or_means_joins_the_leaderboard(cli, exported):
    run, table = exported
    table.write_csv("theirs.csv")
    table.select("symbol", "target", "mean").write_parquet("means.parquet")
    board = leaderboard("run", "theirs.csv", "means.parquet")
    own = scores(run.leaderboard(), "ou:input=rates")
    assert "run" not in board.columns
    assert scores(board, "theirs") == pytest.approx(own)
    assert scores(board, "means")[:2] == pytest.approx(own[:2])
    assert "theirs" in cli("compare run theirs.csv").stdout
    assert scores(leaderboard(run, table.to_pandas()), "frame 2") == pytest.approx(own)


def test_a_table_as_people_save_it(exported, caplog):
    _, table = exported
    messy = table.reverse().select(
        Coin=pl.col("symbol").str.strip_prefix("SIM-").str.to_lowercase(),
        ds=pl.col("target").dt.strftime("%d %b %Y %H:%M"),
        **{"P10 (bp)": pl.col("q10") / BP, "0.5": "q50", "90%": "q90"},
    )
    stray = "\nbtc;01 Jan 2020 00:00;0;0;0\n"
    Path("m.csv").write_text("My forecasts\n\n" + messy.write_csv(separator=";") + stray)
    board = leaderboard("run", "m.csv")
    assert scores(board, "m") == pytest.approx(scores(board, "ou:input=rates"))
    assert "left out 1 forecast" in caplog.text


@pytest.mark.parametrize(
    ("change", "cure"),
    [
        (lambda t: t.drop("target"), "needs a `target`"),
        (lambda t: t.drop("symbol"), "no column `symbol`"),
        (lambda t: t.with_columns(origin="target"), "row 2: its origin is after the run's"),
        (lambda t: t.with_columns(pl.col("target").dt.offset_by("3h")), "no forecast is for a"),
        (lambda t: pl.concat([t, t[:1].with_columns(mean=0.0)]), "rows 2 and 278 are different"),
        (lambda t: t.with_columns(mean=pl.col("mean") * 1e5), "is no rate"),
        (lambda t: t.with_columns(q10=pl.col("q10").shift()), "row 2: a value is missing"),
        (lambda t: t.drop("mean", "q50", "q90"), "has only q10"),
        (lambda t: t.with_columns(model=pl.lit("last")), "already in the run"),
    ],
)
def test_a_bad_table_is_refused_with_its_cure(exported, change, cure):
    change(exported[1]).write_csv("bad.csv")
    with pytest.raises(InputError, match=f"bad.csv.*{cure}"):
        leaderboard("run", "bad.csv")


def test_csv_output_is_safe_in_a_spreadsheet(cli, exported):
    exported[1].with_columns(model=pl.lit("=cmd()")).write_csv("t.csv")
    for command in ("leaderboard", "compare"):
        text = cli(f"{command} run t.csv --format csv").stdout
        assert ",'=cmd()," in text
        assert ",=" not in text


def test_the_papers_experiment_runs_on_fetched_data(serve):
    for venue in ("binance", "gate", "hyperliquid"):
        serve(venue, days=47, start="2026-09-16")
    run = backtest(scenario="premium-integral", fetch=True)
    assert (run.simulated, run.failures) == (False, [])
    assert run.leaderboard().filter(venue="pooled")["n"].to_list() == [2781] * 23
    assert "replication" not in write_report(run).read_text()
