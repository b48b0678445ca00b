"""Losses and band violations through time, summed over contracts: what the tests are run on."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from funding_bt.arrays import Floats, Ints, Rows, as_rows
from funding_bt.compiling import compiled
from funding_bt.evaluation.calibration import TAILS, pit_histogram, randomised_pit
from funding_bt.evaluation.matrices import ModelKey, ScoreMatrix
from funding_bt.times import DAY, HOUR

Loss = Literal["crps", "squared", "absolute"]

PIT_BINS = 40
_COMMON_GRID = 8 * HOUR  # every interval divides it


@dataclass
class Timeline:
    """At each target `time`: the `count` of contracts, and each entrant's total `loss`.

    Only targets that all entrants forecast are in it. `bands[time, entrant, level, before, now]`
    counts contracts by whether the outcome was outside that band (1) or inside (0), now and at the
    target before (2 if there was none). `pit[model_key]` is a histogram.
    """

    model_keys: list[ModelKey]
    time: Ints
    count: Ints
    loss: Floats
    bands: NDArray[np.int32]
    pit: Floats

    def add(self, other: "Timeline") -> None:
        at: Rows = slice(None)
        if not np.array_equal(self.time, other.time):
            time = np.union1d(self.time, other.time)
            for name in ("count", "loss", "bands") if len(time) > len(self.time) else ():
                held = vars(self)[name]
                wider = vars(self)[name] = np.zeros((len(time), *held.shape[1:]), held.dtype)
                wider[np.searchsorted(time, self.time)] = held
            self.time, at = time, np.searchsorted(time, other.time)
        self.count[at] += other.count
        self.loss[at] += other.loss
        self.bands[at] += other.bands
        self.pit += other.pit

    def of(self, model_keys: Sequence[ModelKey]) -> "Timeline":
        """A copy with only these entrants."""
        rows = [self.model_keys.index(model_key) for model_key in model_keys]
        own = (self.loss[:, rows], self.bands[:, rows], self.pit[rows])
        return Timeline(list(model_keys), self.time, self.count.copy(), *own)

    def overlap(self, horizon_hours: float) -> int:
        """The most target times whose horizons share a moment."""
        earlier = np.searchsorted(self.time, self.time - horizon_hours * HOUR, side="right")
        return max(1, int((np.arange(1, len(earlier) + 1) - earlier).max()))

    def daily(self) -> tuple[Ints, Ints, Floats]:
        """The end of each day, its count of targets and each entrant's total loss.

        A target at midnight belongs to the day that it closes.
        """
        days, starts = np.unique(-(-self.time // DAY), return_index=True)
        return days * DAY, np.add.reduceat(self.count, starts), np.add.reduceat(self.loss, starts)


def timeline_of(
    matrix: ScoreMatrix, model_keys: Sequence[ModelKey], loss: Loss, seed: int
) -> Timeline | None:
    """One contract's, or None if the entrants share no target there."""
    held, task_key = list(matrix.blocks), matrix.task_key
    if not set(model_keys) <= set(held):
        return None
    rows = [held.index(model_key) for model_key in model_keys]
    common = as_rows(np.logical_and.reduce(matrix.present[rows]))
    if not len(time := matrix.target[common]):
        return None
    error, crps, low, high = (
        np.ascontiguousarray(each[rows][:, common])
        for each in (
            matrix.error,
            matrix.scores.crps,
            matrix.scores.pit_low,
            matrix.scores.pit_high,
        )
    )
    losses = crps if loss == "crps" else error**2 if loss == "squared" else np.abs(error)
    # With point masses only a randomised PIT leaves a band as often as it should.
    pit = randomised_pit(
        low, high, [seed, zlib.crc32(f"{task_key.venue}/{task_key.symbol}".encode())]
    )
    # Violations are judged on horizons that do not overlap, the same ones for every contract.
    horizon, lead = round(task_key.horizon_hours * HOUR), round(task_key.lead_hours * HOUR)
    stride = max(-(-horizon // _COMMON_GRID) * _COMMON_GRID, 1)
    pit[:, (time - horizon + lead) % stride > 0] = np.nan
    counts = np.array([pit_histogram(*own, PIT_BINS) for own in zip(low, high, strict=True)])
    ones = np.ones(len(time), np.int64)
    return Timeline(list(model_keys), time, ones, losses.T.copy(), _bands(pit), counts)


@compiled
def _bands(pit: Floats) -> NDArray[np.int32]:
    model_keys, size = pit.shape
    bands = np.zeros((size, model_keys, len(TAILS), 3, 2), np.int32)
    before = np.full((model_keys, len(TAILS)), 2)
    for t in range(size):
        for e in range(model_keys):
            for k in range(0 if np.isnan(pit[e, t]) else len(TAILS)):
                now = int(abs(pit[e, t] - 0.5) > 0.5 - TAILS[k])
                bands[t, e, k, before[e, k], now] = 1
                before[e, k] = now
    return bands
