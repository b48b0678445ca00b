"""The adaptive model's constants, as benchmarks/tune.py chose them on first halves of real data.

Rates of change are shares a settlement. Nothing here was fitted to the simulator.
"""

from typing import NamedTuple


class Dynamics(NamedTuple):
    """How the filter follows the integral's level and the size of its errors."""

    fast: float
    medium: float
    slow: float
    daily: float  # rate of the mean deviation at each hour of the day
    outlier: float  # scales beyond which a reading moves the slower levels no further
    quick_error: float
    calm_error: float
    long_error: float
    error_shares: tuple[float, float, float]
    stretch: float  # scale added for each unit that the last reading is off the medium level
    memory: float  # settlements that the regression remembers
    trust: float  # weight of the prior, in settlements
    robustness: float  # squared scales at which an error has half weight in the regression
    factor_rates: tuple[float, float, float]  # of the scale's factors: hour, weekend, flat
    prior: tuple[float, ...]  # of `filter.features`, the daily deviation, and coming off a flat


class Sharpening(NamedTuple):
    """How the filter is corrected by bars, or by the other contracts."""

    half_lives: tuple[float, ...]  # as shares of the time left to settlement, or in settlements
    prior: tuple[float, ...]
    memory: float
    trust: float
    robustness: float
    ratio_rate: float  # of the factor on the scale


class Calibration(NamedTuple):
    """How the law's width and tails follow its past coverage."""

    first_width: float
    width_rate: float
    first_tail: float  # 1 / degrees of freedom
    tail_rate: float


class Wandering(NamedTuple):
    """How paths over a horizon differ from the filter's view of one step."""

    widen: float  # factor on the scale after the first settlement
    drift: float  # share of each error that moves the slower levels for good
    wander: float  # bp by which each unit of shock does so, however calm the market
    feedback: float  # how much of a drawn error's size the scale follows
    slow: float  # factor on the rate at which the slow level follows a path
    prior: tuple[float, ...]  # fixed coefficients of `filter.features`


class Constants(NamedTuple):
    hourly: Dynamics
    longer: Dynamics
    market: Sharpening
    bars: Sharpening
    lead: Sharpening
    calibration: Calibration
    hourly_paths: Wandering
    longer_paths: Wandering


CONSTANTS = Constants(
    hourly=Dynamics(
        fast=0.576,
        medium=0.101,
        slow=0.0139,
        daily=0.0522,
        outlier=6.32,
        quick_error=0.473,
        calm_error=0.0564,
        long_error=0.0126,
        error_shares=(0.17, 0.822, 0.163),
        stretch=0.0612,
        memory=362.0,
        trust=139.0,
        robustness=11.7,
        factor_rates=(0.0098, 0.00349, 0.00281),
        prior=(0.27, 0.41, 0.804, 0.125, -0.126, 1.05, -0.0184),
    ),
    longer=Dynamics(
        fast=0.786,
        medium=0.204,
        slow=0.00541,
        daily=0.0367,
        outlier=6.52,
        quick_error=0.351,
        calm_error=0.0192,
        long_error=0.00394,
        error_shares=(0.379, 0.236, 0.71),
        stretch=0.0645,
        memory=1860.0,
        trust=31.1,
        robustness=9.92,
        factor_rates=(0.0043, 0.0035, 0.00754),
        prior=(0.273, -0.0919, 0.575, 0.174, -0.317, 0.567, -0.00899),
    ),
    market=Sharpening(
        half_lives=(3.15, 22.6),
        prior=(0.0852, 0.258, -0.144, -0.0222),
        memory=730.0,
        trust=201.0,
        robustness=17.0,
        ratio_rate=0.0,
    ),
    bars=Sharpening(
        half_lives=(0.1, 0.35, 1.2, 6.0),
        prior=(0.776, -0.135, 0.0328, 0.339),
        memory=2000.0,
        trust=15.0,
        robustness=4.0,
        ratio_rate=0.0118,
    ),
    # Not tuned: the only real bars are hourly, and a prior fitted to them would not suit minutes.
    lead=Sharpening(
        half_lives=(0.1, 0.35, 1.2, 6.0),
        prior=(0.3, 0.3, 0.1, 0.1),
        memory=2000.0,
        trust=15.0,
        robustness=4.0,
        ratio_rate=0.005,
    ),
    calibration=Calibration(first_width=1.1, width_rate=0.0221, first_tail=0.111, tail_rate=0.003),
    hourly_paths=Wandering(
        widen=1.37,
        drift=0.00486,
        wander=0.0894,
        feedback=0.839,
        slow=0.503,
        prior=(0.249, 0.262, 0.612, 0.0813, -0.0517),
    ),
    longer_paths=Wandering(
        widen=0.885,
        drift=0.0188,
        wander=0.0358,
        feedback=0.445,
        slow=0.672,
        prior=(0.356, -0.206, 0.457, 0.0218, -0.0826),
    ),
)
