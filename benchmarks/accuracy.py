"""`adaptive` against its targets: the tables of docs/accuracy.md.

Ratios are geometric means over contracts, on the targets that all models forecast.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl
from datasets import HALFWAY, ROOT, venue_of

import funding_bt

Limit = tuple[str, str, float]  # a score, the model that it is set against, and the most it may be


@dataclass(frozen=True)
class TaskKey:
    label: str
    options: dict[str, Any]
    limits: Sequence[Limit]
    bands: dict[int, int] = field(default_factory=lambda: dict.fromkeys((50, 80, 95), 2))
    halfway: str | None = None


def under(*models: str) -> list[Limit]:
    return [("rmse", model, 1.0) for model in models]


def task_keys() -> Iterator[TaskKey]:
    def real(name: str, limits: list[Limit], suffix: str = "", **more: Any) -> TaskKey:
        options = {"venue": venue_of(name), "data": ROOT / name, **more.pop("options", {})}
        return TaskKey(f"`{name}`{suffix}", options, limits, halfway=HALFWAY[name], **more)

    for venue in ("binance", "gate"):
        year = {"venue": venue, "simulation": {"days": 365}}
        yield TaskKey(f"Simulated {venue}", year, [("crps", "ou", 0.7), *under("ou", "ewma")])
        half_seen = year | {"leads": "4h"}
        yield TaskKey(f"Simulated {venue}, lead 4h", half_seen, [("rmse", "running", 0.85)], {})
    if not ROOT.is_dir():
        print("The real data is not distributed. Name its folder in FUNDING_BT_REAL_DATA.\n")
        return
    yield real("binance/with-premium", [("crps", "ou", 0.8), *under("ou", "ewma")])
    for name in ("hyperliquid/btc-eth.csv", "hyperliquid/all-coins.csv"):
        yield real(name, [("crps", "ou", 0.96), ("rmse", "best other", 1.0)])
    for name in ("binance/year.parquet", "gate/freqtrade", "bybit"):
        yield real(name, [("crps", "ou", 0.9), ("crps", "ewma", 0.65), ("rmse", "ewma", 0.96)])
    for horizon in ("24h", "7d"):
        options = {"horizons": horizon, "models": ["ou", "adaptive"]}
        limits = [("crps", "ou", 0.9)]
        yield real(
            "hyperliquid/btc-eth.csv", limits, f", {horizon}", options=options, bands={80: 5}
        )


def measure(task_key: TaskKey, start: str | None) -> Iterator[str]:
    run = funding_bt.backtest(**task_key.options, start=start)
    by_contract = run.leaderboard("symbol")
    ours = by_contract.filter(model="adaptive")
    for score, model, most in task_key.limits:
        own, theirs = pl.col(f"{score}_bp"), pl.col(f"{score}_bp_right")
        ratios = (
            ours.join(by_contract.filter(pl.col("model") != "adaptive"), on="symbol")
            .filter(own > 1e-8, theirs > 1e-8)
            .group_by("model_right")
            .agg(ratio=(own / theirs).log().mean().exp())
        )
        ratio = max(value for name, value in ratios.rows() if model in (name, "best other"))
        yield f"{ratio:.3f}" if ratio <= most else f"**{ratio:.3f}, missed**"
    if task_key.bands:
        row = run.leaderboard().filter(model="adaptive").row(0, named=True)
        covers = {band: 100 * row[f"pit_cover_{band}"] for band in task_key.bands}
        text = " / ".join(f"{cover:.1f}" for cover in covers.values())
        held = all(abs(covers[band] - band) <= points for band, points in task_key.bands.items())
        yield text if held else f"**{text}, missed**"


def main() -> None:
    logging.disable()
    print("| Data | Measure | Target | All targets | Second half |\n|---|---|---|---|---|")
    for task_key in task_keys():
        aims = [
            (f"{score.upper()} ÷ {model}", f"≤ {most:.2f}" if most < 1 else "< 1")
            for score, model, most in task_key.limits
        ]
        if task_key.bands:
            aims.append(
                (
                    "PIT cover",
                    f"{' / '.join(map(str, task_key.bands))} ± {max(task_key.bands.values())}",
                )
            )
        whole = list(measure(task_key, None))
        second = (
            list(measure(task_key, task_key.halfway)) if task_key.halfway else ["-"] * len(whole)
        )
        for number, (aim, *values) in enumerate(zip(aims, whole, second, strict=True)):
            print(f"| {' | '.join([task_key.label * (number == 0), *aim, *values])} |", flush=True)
    print()
    market_lags()


def market_lags() -> None:
    """The table of docs/papers.md."""
    families = {
        "attention": ("attention:", (0, 1, 4, 32)),
        "attention:lags=4": ("attention:lags=4,", (0, 1, 4)),
    }
    names = {
        name: [f"{stem}market_lags={m}" for m in lags] for name, (stem, lags) in families.items()
    }
    models = ["last", *(model for own in names.values() for model in own)]
    run = funding_bt.backtest("hyperliquid", data=ROOT / "hyperliquid/all-coins.csv", models=models)
    skill = dict(run.leaderboard().select("model", "skill").rows())
    print("| CRPS skill, % | M = 0 | 1 | 4 | 32 |\n|---|---:|---:|---:|---:|")
    for name, own in names.items():
        print(f"| `{name}` | {' | '.join(f'{100 * skill[model]:.1f}' for model in own)} |")
