"""Forecast fans over outcomes: the latest targets of each contract, as many as fit the page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from funding_bt.arrays import Floats
from funding_bt.distributions.families import QUANTILES
from funding_bt.evaluation.cohorts import model_keys_of
from funding_bt.evaluation.matrices import ModelKey, ScoreMatrix
from funding_bt.report.figures.charts import amount, coloured, layer, moment
from funding_bt.report.figures.figure import Figure, Spec
from funding_bt.report.sweeps import featured
from funding_bt.runs.table import TaskKey

MOST_NUMBERS = 900_000  # about 5 MB
MOST_TARGETS, FEWEST_TARGETS = 400, 24
_BANDS = ("q025", "q10", "q90", "q975")
_KEY = "Dots: paid. Line: the forecast's mean. Shades: its 80% and 95% intervals."
_SERIES = ("minute", "actual", "mean", *_BANDS)


@dataclass(frozen=True)
class FanCutter:
    model_keys: list[ModelKey]
    targets: int

    @classmethod
    def within_budget(cls, counts: pl.DataFrame) -> "FanCutter":
        """`counts` has a row for each block. With very many contracts, fewer models get a fan."""
        model_keys = featured(model_keys_of(counts))
        room = MOST_NUMBERS // (counts.n_unique(TaskKey._fields) * len(_SERIES))
        model_keys = model_keys[-max(1, room // FEWEST_TARGETS) :]
        return cls(model_keys, min(max(room // len(model_keys), 2), MOST_TARGETS))

    def __call__(self, matrix: ScoreMatrix) -> list[tuple[TaskKey, ModelKey, dict[str, Any]]]:
        """Values are in bp, and times in minutes from `start`, which is in milliseconds."""
        fans = []
        for model_key in (each for each in self.model_keys if each in matrix.blocks):
            block = max(matrix.blocks[model_key], key=lambda each: each.target[-1])
            rows = slice(-self.targets, None)
            distribution, g, time = (
                block.distribution.take(rows),
                block.g.take(rows),
                block.target[rows],
            )
            values = {"actual": block.actual[rows], "mean": block.mean[rows]}
            values |= {name: distribution.quantile(g, QUANTILES[name]) for name in _BANDS}
            fan = {"start": 1000 * int(time[0]), "minute": ((time - time[0]) // 60).tolist()}
            fans.append(
                (matrix.task_key, model_key, fan | {k: _in_bp(v) for k, v in values.items()})
            )
        return fans


def _in_bp(values: Floats) -> list[float]:
    """Empty where undefined, as a point forecast's quantiles are."""
    return list(np.round(1e4 * values[~np.isnan(values)], 3).tolist())


def fan_figure(fans: Sequence[Spec], colours: Mapping[str, str], simulated: bool) -> Figure:
    """It shows the first of `fans`. The page swaps its one row of data for another."""
    x, colour = (
        moment("time") | {"title": ["target (UTC)", _KEY]},
        coloured("model", colours, fans, legend=None),
    )

    def rate(key: str) -> Spec:
        return amount(key, "funding paid (bp)", scale={"zero": False})

    def band(low: str, high: str, opacity: float) -> Spec:
        mark = {"type": "area", "opacity": opacity, "tooltip": False}
        return layer(mark, x=x, y=rate(f"edge {low}"), y2={"field": f"edge {high}"}, color=colour)

    tips = [
        {"field": "time", "type": "temporal", "format": "%Y-%m-%d %H:%M", "formatType": "utc"},
        *(amount(key, f"{key} (bp)") for key in _SERIES[1:]),
    ]
    outcomes = {"type": "circle", "color": "#111", "size": 14, "opacity": 0.85}
    chart = {
        "data": {"values": list(fans[:1])},
        "transform": [
            {"flatten": list(_SERIES)},
            {"calculate": "datum.start + 60000 * datum.minute", "as": "time"},
            *(
                {
                    "calculate": f"isValid(datum.{key}) ? datum.{key} : datum.mean",
                    "as": f"edge {key}",
                }
                for key in _BANDS
            ),
        ],
        "facet": {"field": "heading", "type": "nominal", "header": {"labelLimit": 800}},
        "spec": {
            "width": 820,
            "height": 300,
            "layer": [
                band("q025", "q975", 0.16),
                band("q10", "q90", 0.26),
                layer({"type": "line", "strokeWidth": 1.5}, x=x, y=rate("mean"), color=colour),
                layer(outcomes, x=x, y=rate("actual"), tooltip=tips),
            ],
        },
    }
    caption = "The latest targets of the chosen contract."
    return Figure("fan", "Forecasts over outcomes", caption, chart, simulated)
