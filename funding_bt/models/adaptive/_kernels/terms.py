"""Learning a contract's flat rate and dead zone from its own settlements."""

import math

from funding_bt.arrays import Bools, Floats, Ints
from funding_bt.compiling import in_place

REPEATS_TO_ADOPT, MOST_REPEATS = 3, 12
LARGEST_FLAT = 3e-4 / 8  # an hour; a larger rate that repeats is a cap
ZONE_MEMORY = 0.998  # weight left to the past at each settlement


@in_place
def learn_flat(rate: Floats, hours: Ints, tolerance: Floats, flat: Floats) -> None:
    """Overwrite the stated `flat` wherever another rate has been repeating in its place.

    One candidate is kept. It gains a vote when it is paid twice running, and loses one when the
    stated flat is paid or another rate repeats.
    """
    candidate, votes, previous = 0.0, 0, math.nan
    for i in range(len(rate)):
        stated, hourly = flat[i], rate[i] / hours[i]
        if votes >= REPEATS_TO_ADOPT:
            flat[i] = candidate * hours[i]
        if abs(rate[i] - stated) <= tolerance[i]:
            votes = max(votes - 1, 0)
        elif hourly == previous and abs(hourly) <= LARGEST_FLAT:
            candidate = candidate if votes else hourly
            votes = min(votes + 1, MOST_REPEATS) if hourly == candidate else votes - 1
        if not math.isnan(hourly):
            previous = hourly


@in_place
def learn_dead_zone(excess: Floats, tolerance: Floats, unknown: Bools, dead_zone: Floats) -> None:
    """Overwrite `dead_zone` where it is `unknown`, from past rates' `excess` over the flat.

    It is the half-width at which a logistic premium, with tails the size of the mean excess, would
    leave the zone on each side as often as the contract has.
    """
    below, above, count, total_excess = 0.3, 0.3, 2.0, 1.2e-4
    for i in range(len(excess)):
        if unknown[i]:
            odds = (count - below) * (count - above) / (below * above)
            dead_zone[i] = min(0.5 * total_excess / (below + above) * math.log(max(odds, 1)), 5e-4)
        if not math.isnan(excess[i]):
            # The small additions keep a side that is never seen from becoming impossible.
            below = ZONE_MEMORY * below + (excess[i] < -tolerance[i]) + 0.001
            above = ZONE_MEMORY * above + (excess[i] > tolerance[i]) + 0.001
            count = ZONE_MEMORY * count + 1.002
            total_excess = ZONE_MEMORY * total_excess + abs(excess[i]) + 1e-7
