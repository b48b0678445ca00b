"""Tests of a band's violations: their number (Kupiec, 1995) and order (Christoffersen, 1998).

Both take `counts[time, before, now]` as in `Timeline.bands`. Contracts that leave their bands
together are less evidence than as many apart, so each likelihood ratio is divided by its design
effect (Rao and Scott, 1981). That is 1 for a single contract.
"""

import math

import numpy as np

from funding_bt.arrays import Floats


def kupiec(counts: Floats, nominal: float) -> float:
    """Return the p-value that outcomes fall outside the band with the chance `nominal`."""
    outcomes = counts.sum(axis=1)
    totals = outcomes.sum(axis=0)
    ratio = 2 * (_log_likelihood(totals) - totals @ np.log([1 - nominal, nominal]))
    rate = totals[1] / totals.sum()
    # With no violation, or nothing else, only the count at each time shows how they might cluster.
    centre = rate if 0 < rate < 1 else nominal
    return _p(ratio, outcomes, np.array([-centre, 1 - centre]))


def christoffersen(counts: Floats) -> float | None:
    """Return the p-value that a violation is as likely after a violation as after none."""
    steps = counts[:, :2]
    totals = steps.sum(axis=0)
    if not (totals.sum(axis=0).all() and totals.sum(axis=1).all()):
        return None
    ratio = 2 * (sum(map(_log_likelihood, totals)) - _log_likelihood(totals.sum(axis=0)))
    rate = totals[:, 1].sum() / totals.sum()
    deviation = np.array([-rate, 1 - rate])
    return _p(ratio, steps.reshape(-1, 4), np.outer(deviation, deviation).ravel())


def _log_likelihood(counts: Floats) -> float:
    return float(sum(count * math.log(count / counts.sum()) for count in counts if count))


def _p(ratio: float, counts: Floats, score: Floats) -> float:
    design_effect = ((counts @ score) ** 2).sum() / (counts @ score**2).sum()
    return math.erfc(math.sqrt(max(ratio, 0) / max(design_effect, 1) / 2))
