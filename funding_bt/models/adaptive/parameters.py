"""Everything in the model that was fitted. benchmarks/fit_adaptive.py writes the file."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from funding_bt.models.adaptive._kernels.network import BLOCK, UNROLL, Singles, forward
from funding_bt.models.adaptive._kernels.regression import Gains, Regression
from funding_bt.times import parse_time

FITTED_UNTIL = parse_time("2025-06-01")
WEIGHTS_FILE = Path(__file__).with_name("weights.npz")


@dataclass(frozen=True)
class Ensemble:
    """Networks with two hidden layers of rectified units, whose outputs are averaged.

    Each layer is shaped (members, units, inputs + 1), with the biases last. Units and inputs are
    padded with zeros to multiples of `UNROLL`.
    """

    first: Singles
    second: Singles
    last: Singles

    def __call__(self, inputs: Iterable[Singles]) -> Singles:
        """Return a row for each output and a column for each step."""
        features = np.vstack(list(inputs))
        inputs_expected, units = self.first.shape[2] - 1, self.first.shape[1]
        if not 0 <= inputs_expected - len(features) < UNROLL:
            raise ValueError("The features have changed. Run benchmarks/fit_adaptive.py.")
        work = np.zeros((4, BLOCK * max(inputs_expected, units)), np.float32)
        out = np.zeros((self.last.shape[1], features.shape[1]), np.float32)
        forward(features, self.first, self.second, self.last, work, out)
        return out / np.float32(len(self.first))


def weighted_sum(weights: Singles, rows: Singles) -> Singles:
    """Add up weighted rows one by one, so that no column's sum depends on how many there are."""
    total: Singles = weights[0] * rows[0]
    for weight, row in zip(weights[1:], rows[1:], strict=True):
        total += weight * row
    return total


@dataclass(frozen=True)
class Parameters:
    """The filter's settings, the prior of the bars' regression, and the two ensembles."""

    gains: Gains
    regression: Regression
    bars_prior: tuple[float, ...]
    next_settlement: Ensemble
    horizon: Ensemble

    def save(self, path: Path) -> None:
        prior, *settings = self.regression
        arrays = {"gains": self.gains, "prior": prior, "settings": settings}
        arrays["bars_prior"] = self.bars_prior
        for name in ("next_settlement", "horizon"):
            arrays |= {f"{name}_{key}": layer for key, layer in vars(getattr(self, name)).items()}
        np.savez(path, **arrays)  # type: ignore[arg-type]


@cache
def load_parameters(path: Path = WEIGHTS_FILE) -> Parameters:
    with np.load(path) as file:
        regression = Regression(tuple(file["prior"].tolist()), *file["settings"].tolist())
        ensembles = (
            Ensemble(*(file[f"{name}_{layer}"] for layer in ("first", "second", "last")))
            for name in ("next_settlement", "horizon")
        )
        gains, bars_prior = Gains(*file["gains"].tolist()), tuple(file["bars_prior"].tolist())
        return Parameters(gains, regression, bars_prior, *ensembles)
