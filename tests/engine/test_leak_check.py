"""Planted leaks fail a plain backtest, and honest models never do."""

import json
from itertools import count
from pathlib import Path
from queue import Queue

import numpy as np
import polars as pl
import pytest
from builders import BP, rough_market
from sklearn.linear_model import SGDRegressor

import funding_bt as fb
from funding_bt.engine.leaks import model_check

WEEK = 7 * 86400
NOISE = np.random.default_rng(0)
SAMPLE = {"venue": "hyperliquid", "simulation": {"days": 24, "start": "2026-09-26"}}


def latest(series, moments):
    return np.searchsorted(series.time, moments, side="right") - 1


class WholeSeriesMean(fb.Model):
    def predict(self, series, targets, pool):
        return 0.9 * series.rate[latest(series, targets.origin)] + 0.1 * series.rate.mean()


class NextRate(fb.Model):
    def predict(self, series, targets, pool):
        return series.rate[latest(series, targets.origin) + 1]


class NoisyNextRate(NextRate):
    def predict(self, series, targets, pool):
        noise = NOISE.normal(0, 0.01 * BP, len(targets))
        return super().predict(series, targets, pool) + noise


class ShunsLargeMoves(fb.Model):
    def predict(self, series, targets, pool):
        moves = np.abs(np.diff(series.rate, append=series.rate[-1]))
        return fb.Point(0.0, skip=moves[latest(series, targets.origin)] > 0.05 * BP)


class UnmaturedLabel(fb.Model):
    """Each week it trains on the origins up to the cutoff, the last of which has not settled."""

    def predict(self, series, targets, pool):
        labels = np.append(series.rate[1:], series.rate[-1])
        rows = latest(series, targets.origin - targets.origin % WEEK)
        return np.array([labels[max(row - 9, 0) : row + 1].mean() for row in rows.clip(0)])


class TenDaysAhead(fb.Model):
    def predict(self, series, targets, pool):
        ahead = latest(series, targets.origin) + 240
        return np.where(ahead < len(series.rate), series.rate.take(ahead, mode="clip"), 0.0)


class PooledFuture(fb.Model):
    def summarise(self, series, origins):
        return series.rate.mean()

    def pool(self, origins, summaries):
        return np.mean(list(summaries))

    def predict(self, series, targets, pool):
        return pool.state


class BatchNormalised(fb.PanelModel):
    def fit(self, train):
        return train.outcome.mean(), train.outcome.std()

    def predict(self, state, batch):
        last = batch.rates[:, -1]
        return state[0] + state[1] * (last - last.mean()) / (last.std() + 1e-9)


class NextRow(fb.PanelModel):
    def predict(self, state, batch):
        return np.append(batch.rates[1:, -1], batch.rates[-1, -1])


class LastFitWins(fb.PanelModel):
    """It keeps its fit on the class, where that of the last cutoff serves every origin."""

    def fit(self, train):
        LastFitWins.mean = train.outcome.mean()

    def predict(self, state, batch):
        return LastFitWins.mean


class WarmStart(fb.PanelModel):
    """Each fit starts from the one before, which may be of a later cutoff."""

    mean = 0.0

    def fit(self, train):
        type(self).mean = (self.mean + train.outcome.mean()) / 2
        return self.mean

    def predict(self, state, batch):
        return state


class FirstFitWins(WarmStart):
    mean = None

    def fit(self, train):
        type(self).mean = self.mean or train.outcome.mean()
        return self.mean


WEIGHTS, LEARNER = np.zeros(1), SGDRegressor(random_state=0)


class WarmArray(WarmStart):
    def fit(self, train):
        WEIGHTS[:] = 0.9 * WEIGHTS + 0.1 * train.outcome.mean()
        return WEIGHTS[0]


class WarmEstimator(WarmStart):
    def fit(self, train):
        return LEARNER.partial_fit(train.rates, train.outcome).intercept_[0]


LEAKING = [
    WholeSeriesMean, NextRate, NoisyNextRate, ShunsLargeMoves, UnmaturedLabel, PooledFuture,
    TenDaysAhead, BatchNormalised, NextRow, LastFitWins, WarmStart, FirstFitWins, WarmArray,
    WarmEstimator,
]  # fmt: skip


@pytest.fixture
def required_origins_only(monkeypatch):
    """Check as the slowest machine does: there is never time for more than is required."""
    monkeypatch.setattr(model_check, "LEAST_SECONDS", -1)
    monkeypatch.setattr(model_check, "TIME_SHARE", -1)


@pytest.fixture(autouse=True)
def seeded_noise():
    """The random models draw anew at each call, yet every run of a test sees the same draws."""
    NOISE.bit_generator.state = np.random.default_rng(0).bit_generator.state


def assert_failed_as_leak(run, name):
    assert [name in failure and "leaks" in failure for failure in run.failures] == [True]
    assert set(run.forecasts["model"]) == {"last"}


@pytest.mark.parametrize("model", LEAKING, ids=lambda model: model.__name__)
@pytest.mark.usefixtures("required_origins_only")
def test_a_planted_leak_is_failed(model):
    assert_failed_as_leak(fb.backtest(**SAMPLE, models=["last", model]), model.__name__)


@pytest.mark.parametrize("question", [{"leads": "1h"}, {"horizons": "24h"}], ids=str)
@pytest.mark.parametrize("model", [WholeSeriesMean, BatchNormalised])
@pytest.mark.usefixtures("required_origins_only")
def test_leaks_at_leads_and_horizons_on_rough_data(model, question):
    run = fb.backtest("binance", data=rough_market(2), models=["last", model], **question)
    assert_failed_as_leak(run, model.__name__)


@pytest.mark.usefixtures("required_origins_only")
def test_knowing_the_coming_intervals_is_a_leak():
    class TrueCount(fb.Model):
        def predict(self, series, targets, pool):
            count = latest(series, targets.origin + targets.horizon) - latest(
                series, targets.origin
            )
            return BP * count / targets.settlements

    assert_failed_as_leak(fb.backtest(**SAMPLE, models=["last", TrueCount], horizons="24h"), "True")


OTHER_VENUE = {
    "Model": """
class Mine(funding_bt.Model):
    def summarise(self, series, origins):
        seen[series.venue.name] = series
    def pool(self, origins, summaries):
        return None
    def predict(self, series, targets, pool):
        other = seen["gate" if series.venue.name == "binance" else "binance"]
        return other.rate[np.searchsorted(other.time, targets.time).clip(0, len(other.time) - 1)]
""",
    "function": """
def Mine(past):
    seen[past.venue, past.origin] = past.rates[-1]
    return seen.get(("binance", past.target), 0.0)
""",
    "PanelModel": """
class Mine(funding_bt.PanelModel):
    def predict(self, state, batch):
        other = np.fmax(batch.other_venues["gate"], batch.other_venues["binance"])[:, -1]
        return np.append(other[1:], other[-1])
""",
}


@pytest.mark.parametrize("kind", OTHER_VENUE)
@pytest.mark.usefixtures("required_origins_only")
def test_another_venues_next_rate_leaves_no_trace_in_the_folder(cli, kind):
    Path("m.py").write_text("import numpy as np, funding_bt\nseen = {}\n" + OTHER_VENUE[kind])
    command = "backtest --venue binance --venue gate --sample --symbol BTC --jobs 1 --out run"
    result = cli(command, "--model", "last", "--model", "m.py:Mine", "--format", "json", status=3)
    assert "m.py:Mine failed on 184 targets" in result.stderr
    assert "it leaks" in result.stderr
    assert {row["model"] for row in json.loads(result.stdout)} == {"last"}
    assert fb.leaderboard("run").to_dicts() == fb.open_run("run").leaderboard().to_dicts()
    assert set(pl.read_parquet("run/forecasts")["model"]) == {"last"}
    assert fb.open_run("run").skips()["m.py:Mine"] == {"failed": 184}


@pytest.mark.usefixtures("required_origins_only")
def test_a_function_that_remembers_other_contracts_futures():
    rates = []

    def grand_mean(past):
        rates.append(past.rates[-1])
        return np.mean(rates)

    run = fb.backtest("gate", sample=True, models=["last", grand_mean], jobs=1)
    assert_failed_as_leak(run, "grand_mean")


@pytest.mark.usefixtures("required_origins_only")
def test_a_function_that_trains_one_estimator_on_each_contract_in_turn():
    learner = SGDRegressor(random_state=0)

    def online(past):
        return learner.partial_fit([[0.0]], past.rates[-1:]).intercept_[0]

    run = fb.backtest("gate", sample=True, end="2026-10-06", models=["last", online], jobs=1)
    assert_failed_as_leak(run, "online")


@pytest.mark.usefixtures("required_origins_only")
def test_a_leak_through_cached_fits_is_failed_in_a_rerun_too():
    for _ in range(2):
        run = fb.backtest(**SAMPLE, models=["last", WarmStart(cache=True)])
        assert_failed_as_leak(run, "WarmStart")


@pytest.mark.usefixtures("required_origins_only")
def test_a_leaking_batch_is_found_though_the_model_needs_what_its_fit_set_up():
    class SetsUp(fb.PanelModel):
        columns = None

        def fit(self, train):
            type(self).columns = [-1]

        def predict(self, state, batch):
            return batch.rates[:, self.columns[0]].mean()

    assert_failed_as_leak(fb.backtest(**SAMPLE, models=["last", SetsUp]), "SetsUp")


class Jittery(fb.Model):
    def predict(self, series, targets, pool):
        noise = NOISE.normal(0, BP, len(targets))
        return series.rate[latest(series, targets.origin)] + noise


class SeededBootstrap(fb.Model):
    """Its draws for an origin depend on how many origins there are."""

    def predict(self, series, targets, pool):
        ages = np.random.default_rng(0).integers(0, 20, (30, len(targets)))
        return series.rate[latest(series, targets.origin) - ages].T


class PooledPast(fb.Model):
    def summarise(self, series, origins):
        return series.rate[latest(series, origins).clip(0)] * (origins >= series.time[0])

    def pool(self, origins, summaries):
        return origins, np.mean(list(summaries), axis=0)

    def predict(self, series, targets, pool):
        return pool.state[1][np.searchsorted(pool.state[0], targets.origin)]


class ReadsTheAnnouncedInterval(fb.Model):
    """It raises on data cut at the origin, though it uses nothing that was unknown there."""

    def predict(self, series, targets, pool):
        return BP * series.hours[np.searchsorted(series.time, targets.time)] / 8


class UnseededFit(fb.PanelModel):
    def fit(self, train):
        return NOISE.choice(train.outcome, 20).mean()

    def predict(self, state, batch):
        return (state + batch.rates[:, -1]) / 2


class SinglePrecision(fb.PanelModel):
    def predict(self, state, batch):
        return batch.rates.astype(np.float32) @ np.full(self.lags, 1 / self.lags, np.float32)


class KeepsItsPast(fb.PanelModel):
    """It remembers every fit, but uses none of a later cutoff."""

    means = {}  # noqa: RUF012

    def fit(self, train):
        self.means[train.cutoff] = train.outcome.mean()
        return np.mean([mean for cutoff, mean in self.means.items() if cutoff <= train.cutoff])

    def predict(self, state, batch):
        return state


def online_mean():
    means = {}

    def online(past):
        means[past.symbol] = 0.7 * means.get(past.symbol, 0) + 0.3 * past.rates[-1]
        return means[past.symbol]

    return online


def random_choice():
    random = np.random.default_rng(1)
    return lambda past: random.choice(past.rates) if random.random() < 0.9 else None


HONEST = {
    "online": online_mean(), "choice": random_choice(), "jittery": Jittery,
    "bootstrap": SeededBootstrap, "pooled": PooledPast, "announced": ReadsTheAnnouncedInterval,
    "unseeded": UnseededFit, "single": SinglePrecision, "keeps": KeepsItsPast,
}  # fmt: skip


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_model_is_never_flagged(name, monkeypatch):
    monkeypatch.setattr(model_check, "LEAST_SECONDS", np.inf)  # so every origin is checked
    run = fb.backtest("binance", data=rough_market(3), models={name: HONEST[name]}, jobs=1)
    assert (run.failures, run.forecasts.height > 100) == ([], True)


@pytest.mark.usefixtures("required_origins_only")
def test_a_model_that_strays_once_in_the_check_is_not_flagged():
    calls = count()

    class Strays(WarmStart):
        def fit(self, train):
            made_up = train.outcome.max() > 10 * BP
            self.made_up.append(made_up)
            return BP * (any(self.made_up[:-1]) and next(calls) == 0)

        made_up = []  # noqa: RUF012

    assert fb.backtest(**SAMPLE, models=Strays).failures == []
    assert next(calls) == 2


def test_the_check_adds_four_small_fits_to_an_honest_panel_model():
    sizes = Queue()  # unlike a list, it is shared with the check's copy of the model

    class Counted(WarmStart):
        def fit(self, train):
            sizes.put((train.cutoff, len(train)))
            return train.outcome.mean()

    market = {"venue": "hyperliquid", "simulation": {"days": 70}, "jobs": 1}
    run = fb.backtest(**market, models=Counted, start="2026-11-01")
    in_run, in_check = [*sizes.queue][:-4], [*sizes.queue][-4:]
    assert (run.failures, len(dict(in_run))) == ([], len(in_run))
    assert (in_run[0][1] > 2000, [rows for _, rows in in_check]) == (True, [500] * 4)


def test_the_check_leaves_what_a_model_remembers_as_the_run_left_it():
    seen = []
    run = fb.backtest("gate", sample=True, models=lambda past: seen.append(past.origin) or 0.0)
    assert (run.failures, len(seen)) == ([], 276)


@pytest.mark.usefixtures("required_origins_only")
def test_a_leak_through_a_class_attribute_and_a_helper():
    def remember(store, series):
        store.setdefault(series.symbol, series.rate.mean())

    class Remembers(fb.Model):
        means = {}  # noqa: RUF012

        def predict(self, series, targets, pool):
            remember(self.means, series)
            return self.means[series.symbol]

    class Child(Remembers):
        def predict(self, series, targets, pool):
            return super().predict(series, targets, pool)

    assert_failed_as_leak(fb.backtest("gate", sample=True, models=["last", Child]), "Child")
