"""Models that learn across contracts. Run one with --model examples/panel.py:PooledRidge."""

import numpy as np

import funding_bt

LEVELS = (0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975)


class PooledRidge(funding_bt.PanelModel):
    """A ridge regression on the scale-free features, with the quantiles of its residuals."""

    penalty: float = 30.0
    cache: bool = True

    def fit(self, train):
        x, y = train.features, train.scaled_outcome
        weights = np.linalg.solve(x.T @ x + self.penalty * np.eye(x.shape[1]), x.T @ y.clip(-4, 4))
        return {"weights": weights, "errors": np.quantile(y - x @ weights, LEVELS)}

    def predict(self, state, batch):
        centre = batch.features @ state["weights"]
        return {
            level: batch.level + batch.scale * (centre + error)
            for level, error in zip(LEVELS, state["errors"], strict=True)
        }


class AcrossVenues(funding_bt.PanelModel):
    """The mean of the asset's latest rates on all the run's venues. It needs no fit."""

    def predict(self, state, batch):
        windows = [batch.rates, *batch.other_venues.values()]
        return np.nanmean([window[:, -1] for window in windows], axis=0)
