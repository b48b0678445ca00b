"""The trailing mean: the baseline that a desk would use for a sum over days."""

import numpy as np

from funding_bt.arrays import Floats, count_until
from funding_bt.distributions.families import StudentT
from funding_bt.market.series import Series
from funding_bt.models._kernels.windows import fading_sums
from funding_bt.models.interface import Forecast, Model, Pool, Skip, Targets
from funding_bt.times import HOUR

DEGREES_OF_FREEDOM = 2.0

# The size of one-step errors blends a short and a long memory, both in hours.
SHORT_MEMORY, LONG_MEMORY, LONG_SHARE = 12.0, 720.0, 0.2
STANDING_ERROR = 2e-3  # always in the long memory, so that no flat spell brings certainty

# The scale is that size times a ratio, which is learnt from errors over the horizon.
PRIOR_RATIO, PRIOR_HORIZONS = 0.8, 5  # its start, and how many horizons of errors that counts as
LARGEST_RATIO = 3.0  # of one error, so that a spike does not widen a month of forecasts
SCALE_PER_ERROR = 0.9


class Trailing(Model, frozen=True):
    """The window's mean rate, with a Student-t distribution sized by its own past errors."""

    def predict(self, series: Series, targets: Targets, pool: Pool) -> Forecast:
        settled = count_until(series.time, targets.origin)
        window = count_until(series.time, targets.origin - self.span), settled
        paid, hours = series.paid(*window), series.hours_paid(*window)
        hours_ahead = targets.hours * targets.settlements
        scale = self._hourly_scale(series, targets.horizon)[settled - 1] * hours_ahead
        df = np.full(len(targets), DEGREES_OF_FREEDOM)
        never = np.zeros(len(targets), bool)
        skip = np.isnan(hours) * int(Skip.TOO_FEW_OBSERVATIONS)
        return Forecast(StudentT(paid * (hours_ahead / hours), scale, df), never, never, skip)

    def _hourly_scale(self, series: Series, horizon: int | None) -> Floats:
        """Return the scale, for one hour's rate, of the forecast made at each settlement.

        The first window is forecast from what there is of it, so the first origin has errors too.
        """
        time, hours = series.time, series.hours.astype(np.float64)
        settled = np.arange(1, len(time) + 1)
        forecast = series.hourly_rate(count_until(time, time - self.span), settled)

        one_step = np.abs(series.rate / hours - np.append(forecast[0], forecast[:-1]))
        recent, recent_hours = fading_sums(one_step, hours, SHORT_MEMORY)
        usual, usual_hours = fading_sums(one_step, hours, LONG_MEMORY)
        size = (1 - LONG_SHARE) * recent / recent_hours
        size += LONG_SHARE * (usual + STANDING_ERROR) / usual_hours

        # An error counts once its horizon has passed and the next settlement has been made.
        ends = np.maximum(time[:-1] + (horizon or 0), time[1:])
        outcome = series.hourly_rate(settled[:-1], count_until(time, ends))
        ratios = np.minimum(np.abs(outcome - forecast[:-1]) / size[:-1], LARGEST_RATIO)
        matured = count_until(ends, time)
        total, weight = (
            np.append(0.0, sums)[matured] for sums in fading_sums(ratios, hours[:-1], LONG_MEMORY)
        )
        prior = PRIOR_HORIZONS * (horizon or 8 * HOUR) / HOUR
        return np.asarray(SCALE_PER_ERROR * size * (total + prior * PRIOR_RATIO) / (weight + prior))
