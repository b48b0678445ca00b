import csv
import io
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from builders import rough_market, settlements
from click.testing import CliRunner

import funding_bt
from funding_bt import InputError, backtest
from funding_bt.cli.main import main

KEYS = (
    "venue model simulated n rmse_bp mae_bp crps_bp log_score skill skill_rmse cover_50 cover_80 "
    "cover_95 pit_cover_50 pit_cover_80 pit_cover_95"
)


@pytest.fixture
def data():
    pl.concat(rough_market(1, premiums=False)).write_csv("rates.csv")


def test_a_newcomer_gets_the_sample_and_is_told_so(cli):
    result = cli("backtest --venue gate")
    assert "gate (SIMULATED data): 276 targets scored" in result.stdout
    assert "No targets were skipped" in result.stdout
    assert "For real data" in result.stderr
    assert cli("leaderboard runs/latest").stdout == result.stdout


@pytest.mark.parametrize(
    "options",
    ["--symbol btc", "--all", "--start 2026-10-02", "--out run", "--runs r", "--format json"],
)
def test_a_script_never_gets_invented_numbers_unasked(cli, options):
    result = cli(f"backtest --venue gate {options}", status=2)
    assert all(cure in result.stderr for cure in ("--fetch", "import", "--sample"))
    assert not list(Path().iterdir())


def test_nor_does_anyone_who_names_a_store_or_calls_the_api(cli, monkeypatch):
    with pytest.raises(InputError, match="no data"):
        backtest("gate")
    cli("backtest --venue gate --data", "", status=2)
    monkeypatch.setenv("FUNDING_BT_STORE", "store")
    cli("backtest --venue gate", status=2)


def test_every_format_says_simulated_and_gives_the_same_numbers(cli):
    rows = json.loads(cli("backtest --venue gate --sample --out run --format json").stdout)
    assert list(rows[0])[:16] == KEYS.split()
    assert all(row["simulated"] for row in rows)
    assert [row["skill"] for row in rows] == sorted((row["skill"] for row in rows), reverse=True)
    table = pl.read_csv(io.StringIO(cli("leaderboard run --format csv").stdout))
    assert table.to_dicts() == rows
    markdown = cli("leaderboard run --format markdown").stdout
    assert f"| gate | {rows[0]['model']} | simulated | 1 | 276 |" in markdown
    assert f"{rows[0]['crps_bp']:.4f}" in markdown


def test_the_table_fits_100_columns_whatever_the_names(cli, data):
    long = "attention:window=168h,lags=4,guard=false,input=rates,kernel=linear"
    for out in ("a" * 90, "b"):
        cli(f"backtest --venue binance --data rates.csv --model last --model {long} --out {out}")
    text = cli("leaderboard b --by venue,symbol,week", "a" * 90).stdout
    assert max(map(len, text.splitlines())) <= 100
    assert long in text


def test_users_text_stays_text(cli):
    settlements(np.arange(30) * 8, symbol="=1+<B>|../X").write_csv("odd.csv")
    cli("backtest --venue binance --data odd.csv --out run")
    rows = csv.DictReader(io.StringIO(cli("leaderboard run --by symbol --format csv").stdout))
    assert next(rows)["symbol"].startswith("'=1+")
    assert r"\<B\>\|" in cli("leaderboard run --by symbol --format markdown").stdout


@pytest.mark.parametrize(
    ("options", "cure"),
    [
        ("", "--venue"),
        ("--venue binanse --sample", "Did you mean 'binance'"),
        ("--venue gate --sample --data rates.csv", "one source"),
        ("--venue gate --sample --out a --runs b", "not both"),
        ("--venue gate --sample --all --symbol btc", "not both"),
        ("--venue gate --sample --model uo", "Choose from: last"),
        ("--venue gate --sample --model ou,last", "Repeat --model"),
        ("--venue gate --sample --model ou:shrnk=false", "Did you mean 'shrink'"),
        ("--venue gate --sample --model ou:shrink", "ou:shrink=false"),
        ("--venue gate --sample --model ou:input=rate", "Did you mean 'rates'"),
        ("--venue gate --sample --model ewma:decay=2", "<= 1"),
        ("--venue gate --sample --window 168", "as in 168h"),
        ("--venue gate --sample --window 0h", "from 1h"),
        ("--venue gate --sample --window 60d", "shorter --window"),
        ("--venue gate --sample --window 8h --model ou:input=rates", "several settlements"),
        ("--venue gate --sample --start yesterday", "2026-10-01"),
        ("--venue gate --sample --start 2026-10-09 --end 2026-10-02", "must come after"),
        ("--venue gate --sample --start 2030-01-01", "Widen the dates"),
        ("--venue gate --sample --symbol doge", "SIM-BTC"),
        ("--venue gate --sample --jobs 0", "range"),
        ("--venue gate --sample --out rates.csv", "Name a folder"),
        ("--venue gate --sample --out rates.csv/run", "Choose another"),
        ("--venue gate --sample --rules none.toml", "Check the path"),
        ("--venue binance --data rates.csv --symbol aabusdt", "Did you mean"),
        ("--venue binance --data rates.csv --timezone Mars", "UTC+3"),
        ("--venue binance --data none.csv", "none.csv"),
        ("--venue binance --venue gate --data rates.csv", "venue column"),
        ("--venue hyperliquid --data rates.csv --symbol aaa", "Check --venue"),
        ("--scenario premium-integrals", "Did you mean 'premium-integral'"),
    ],
)
def test_bad_input_gives_status_2_and_a_cure_and_writes_nothing(cli, data, options, cure):
    result = cli(f"backtest {options}", status=2)
    assert cure in result.stderr
    assert (result.stdout, [path.name for path in Path().rglob("*")]) == ("", ["rates.csv"])


@pytest.mark.parametrize(
    ("options", "cure"),
    [
        ("runs", "runs/latest"),
        ("runs/latest --by coin", "symbol"),
        ("runs/latest --metric x", "rmse"),
    ],
)
def test_bad_leaderboard_input(cli, options, cure):
    cli("backtest --venue gate --model last")
    assert cure in cli(f"leaderboard {options}", status=2).stderr


def test_a_requested_symbol_or_venue_that_fails_gives_status_3_with_results(cli, data):
    settlements([0, 8], symbol="NEW").write_csv("new.csv")
    both = "backtest --venue binance --data rates.csv --data new.csv"
    assert "NEWUSDT" in cli(both).stderr
    result = cli(f"{both} --symbol aaa --symbol new", status=3)
    assert "targets scored" in result.stdout
    assert "new has no forecast" in result.stderr

    Path("binance").mkdir()
    Path("rates.csv").rename("binance/rates.csv")
    assert (
        "gate has no"
        in cli("backtest --venue binance --venue gate --data binance", status=3).stderr
    )


def test_a_symbol_is_found_by_its_asset_unless_that_is_ambiguous():
    names = ("1000PEPEUSDT", "BTCUSDT", "BTCUSDC", "1000XUSDT", "1000XUSDC")
    frames = [settlements(np.arange(30) * 8, symbol=name) for name in names]
    run = backtest("binance", data=frames, symbols=["pepe", "btc"], models="last")
    assert set(run.forecasts["symbol"]) == {"1000PEPEUSDT", "BTCUSDT"}
    with pytest.raises(InputError, match="could be"):
        backtest("binance", data=frames, symbols="x")


def test_a_scenario_holds_the_settings_and_options_beat_it(cli, data):
    Path("job").mkdir()
    Path("job/mine.toml").write_text(
        'venue = "binance"\ndata = "../rates.csv"\nmodels = ["interest"]\nstart = 2026-07-10\n'
        'out = "run"\n[[rules.binance]]\nsymbols = ["aaa"]\ninterest = 0.0003\n'
    )
    cli("backtest --scenario job/mine.toml --symbol aaa")
    assert set(pl.read_parquet("job/run/forecasts")["mean"]) == {0.0003}
    assert (
        "SIMULATED" in cli("backtest --scenario job/mine.toml --sample --start 2026-10-01").stdout
    )


def test_a_runs_recorded_settings_repeat_it():
    run = backtest("gate", sample=True, rules={"gate": [{"cap": 0.00005}]}, start="2026-10-20")
    settings = {key: value for key, value in run.manifest["settings"].items() if value}
    assert run.forecasts["q975"].max() == 0.00005
    assert backtest(**settings).forecasts.equals(run.forecasts)


@pytest.mark.parametrize(
    ("text", "cure"),
    [
        ('windwo = "72h"', "Did you mean 'window'"),
        ("[simulation]\nsead = 3", "Did you mean 'seed'"),
        ("[[rules.gate]]\ndeadzone = 0.1", "Did you mean 'dead_zone'"),
        ("[[rules.gate]]\ncap = 3", "<= 0.1"),
        ("window = 72", "window"),
        ("window = ", "line 1"),
    ],
)
def test_a_bad_scenario_names_the_file_and_the_cure(cli, text, cure):
    Path("mine.toml").write_text(text + "\n")
    message = cli("backtest --venue gate --scenario mine.toml", status=2).stderr
    assert "mine.toml" in message
    assert cure in message


def test_models_are_listed(cli):
    assert "shrink=true" in cli("models").stdout
    assert json.loads(cli("models --format json").stdout)[0]["model"] == "last"


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "funding_bt", "backtest", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Examples" in result.stdout
    assert not any(name in result.stderr for name in ("numpy", "polars", "numba"))


def commands(group=main, path=()):
    yield path, group
    for name, command in getattr(group, "commands", {}).items():
        yield from commands(command, (*path, name))


@pytest.mark.parametrize("path", [path for path, _ in commands()], ids=" ".join)
def test_every_help_has_an_example_that_parses(cli, path):
    text = cli(" ".join([*path, "--help"])).stdout
    examples = re.findall(r"^ {4}funding-bt (.*)", text, re.MULTILINE)
    assert any(example.startswith(" ".join(path)) for example in examples)
    for example in examples:
        cli(f"{example} --help")


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        ("comp", "plain,compare"),
        ("backtest --venue hy", "plain,hyperliquid"),
        ("backtest --scenario n", "plain,nightly"),
        ("backtest --model ad", "plain,adaptive"),
        ("report ru", "file,ru"),
    ],
)
def test_shell_completion(words, offered):
    asked = {"COMP_WORDS": f"funding-bt {words}", "COMP_CWORD": str(len(words.split()))}
    env = asked | {"_FUNDING_BT_COMPLETE": "bash_complete"}
    assert CliRunner().invoke(main, prog_name="funding-bt", env=env).stdout.strip() == offered


def test_the_version(cli):
    assert cli("--version").stdout == f"funding-bt, version {funding_bt.__version__}\n"
    assert all(getattr(funding_bt, name) for name in funding_bt.__all__)
