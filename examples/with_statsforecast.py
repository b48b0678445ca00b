"""A statsforecast model. Run it with --model examples/with_statsforecast.py:ets."""

from statsforecast.models import AutoETS

import funding_bt


def ets(past: funding_bt.Past) -> funding_bt.Quantiles | None:
    if len(past.rates) < 10:
        return None
    found = AutoETS(model="ANN").forecast(1e4 * past.rates, h=1, level=[80, 95])
    names = {0.025: "lo-95", 0.1: "lo-80", 0.5: "mean", 0.9: "hi-80", 0.975: "hi-95"}
    return funding_bt.Quantiles({level: found[name] / 1e4 for level, name in names.items()})
