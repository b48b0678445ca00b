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
        fast=0.67,
        medium=0.157,
        slow=0.00199,
        daily=0.0507,
        outlier=5.04,
        quick_error=0.35,
        calm_error=0.0264,
        long_error=0.00434,
        error_shares=(0.364, 0.299, 0.605),
        stretch=0.0353,
        memory=2570.0,
        trust=75.2,
        robustness=6.08,
        factor_rates=(0.00748, 0.0046, 0.01),
        prior=(0.377, -0.131, 0.691, 0.159, -0.233, 0.421, 0.0226),
    ),
    market=Sharpening(
        half_lives=(2.58, 20.7),
        prior=(0.0784, 0.251, -0.148, -0.0271),
        memory=857.0,
        trust=168.0,
        robustness=17.1,
        ratio_rate=0.0,
    ),
    bars=Sharpening(
        half_lives=(0.1, 0.35, 1.2, 6.0),
        prior=(0.669, -0.118, -0.0827, 0.355),
        memory=2000.0,
        trust=15.0,
        robustness=4.0,
        ratio_rate=0.00832,
    ),
    lead=Sharpening(
        half_lives=(0.1, 0.35, 1.2, 6.0),
        prior=(0.0261, 1.05, -0.227, 0.212),
        memory=2000.0,
        trust=15.0,
        robustness=4.0,
        ratio_rate=0.00307,
    ),
    calibration=Calibration(first_width=1.1, width_rate=0.0221, first_tail=0.111, tail_rate=0.003),
    hourly_paths=Wandering(
        widen=1.72,
        drift=0.00625,
        wander=0.0692,
        feedback=0.649,
        slow=0.783,
        prior=(0.252, 0.294, 0.465, 0.116, -0.0722),
    ),
    longer_paths=Wandering(
        widen=1.14,
        drift=0.0117,
        wander=0.0324,
        feedback=0.197,
        slow=0.799,
        prior=(0.319, -0.161, 0.569, 0.00859, -0.0973),
    ),
)
