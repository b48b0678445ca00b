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
    prior: tuple[float, float, float, float, float]  # see `filter.features`


class Sharpening(NamedTuple):
    """How bars finer than the interval correct the filter."""

    half_lives: tuple[float, float, float]  # as shares of the time left to settlement
    prior: tuple[float, float, float]
    memory: float
    trust: float
    robustness: float
    ratio_rate: float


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
    feedback: float  # scales beyond which a drawn error raises the scale no further


class Constants(NamedTuple):
    hourly: Dynamics
    longer: Dynamics
    bars: Sharpening
    calibration: Calibration
    wandering: Wandering


CONSTANTS = Constants(
    hourly=Dynamics(
        fast=0.622,
        medium=0.114,
        slow=0.00706,
        daily=0.0447,
        outlier=6.19,
        quick_error=0.396,
        calm_error=0.04,
        long_error=0.0105,
        error_shares=(0.217, 0.773, 0.0839),
        stretch=0.078,
        memory=231.0,
        trust=87.9,
        robustness=7.32,
        prior=(0.269, 0.465, 0.628, 0.292, 1.11),
    ),
    longer=Dynamics(
        fast=0.219,
        medium=0.039,
        slow=0.00643,
        daily=0.078,
        outlier=3.39,
        quick_error=0.595,
        calm_error=0.0304,
        long_error=0.00572,
        error_shares=(0.299, 0.411, 0.29),
        stretch=0.024,
        memory=1140.0,
        trust=147.0,
        robustness=17.3,
        prior=(0.458, 0.0586, 0.794, 0.267, 0.336),
    ),
    bars=Sharpening(
        half_lives=(0.107, 0.363, 1.2),
        prior=(0.271, -0.277, 0.246),
        memory=116.0,
        trust=116.0,
        robustness=3.77,
        ratio_rate=0.00501,
    ),
    calibration=Calibration(
        first_width=1.16, width_rate=0.0184, first_tail=0.139, tail_rate=0.00282
    ),
    wandering=Wandering(widen=1.07, drift=0.00869, feedback=3.26),
)
