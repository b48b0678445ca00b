"""An LSTM and a Transformer over each row's window. They differ only in how they read it."""

from typing import Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta

from funding_bt.arrays import Floats
from funding_bt.models.panel.batch import PanelBatch, TrainingSet
from funding_bt.models.panel.features import squashed, standardised
from funding_bt.models.panel.interface import PanelModel
from funding_bt.models.panel.regression import as_quantiles, split_by_time

_HELD_OUT = 0.1
# Features that summarise the recent rates are withheld, so that a network must read the window.
_WITHHELD = ("rate_", "mean_8h", "mean_1d", "mean_3d", "change_", "flat_")


class SequenceModel(PanelModel, frozen=True):
    """A small network that learns the quantiles of asinh of the scale-free outcome.

    It takes at most `steps` steps, and keeps the weights that did best on the latest rows, which
    are held out.
    """

    cache: bool = True
    width: Annotated[int, Meta(ge=4, le=1024, multiple_of=4)] = 24
    steps: Annotated[int, Meta(ge=1, le=10**6)] = 300

    libraries: ClassVar[tuple[str, ...]] = ("torch",)
    encoder: ClassVar[str]

    def fit(self, train: TrainingSet) -> Any:
        from funding_bt.models.panel import torch_networks

        names = [name for name in train.informative_features() if not name.startswith(_WITHHELD)]
        names = names or ["log_scale"]
        rows = (_sequences(train), train.select_features(names), squashed(train.scaled_outcome))
        earlier, held_out = split_by_time(train, _HELD_OUT)
        fitted, judged = (
            [each[chosen] for each in rows]
            for chosen in (earlier if earlier.any() else ~earlier, held_out)
        )
        weights = torch_networks.train(
            self.encoder, self.width, self.steps, self.seed, fitted, judged
        )
        return {"features": names, "weights": weights}

    def predict(self, state: Any, batch: PanelBatch) -> Any:  # type: ignore[override]
        from funding_bt.models.panel import torch_networks

        inputs = _sequences(batch), batch.select_features(state["features"])
        outputs = torch_networks.predict(self.encoder, self.width, state["weights"], *inputs)
        return as_quantiles(batch, np.sinh(outputs))


class Lstm(SequenceModel, frozen=True):
    """An LSTM, trained across contracts. It needs the extra `neural`."""

    encoder: ClassVar[str] = "lstm"


class Transformer(SequenceModel, frozen=True):
    """A Transformer, trained across contracts. It needs the extra `neural`."""

    encoder: ClassVar[str] = "transformer"


def _sequences(batch: PanelBatch) -> Floats:
    """Return the inputs at each settlement of each row, with shape (rows, lags, channels)."""
    channels = [
        standardised(batch, batch.rates),
        squashed(np.diff(batch.rates, prepend=batch.rates[:, :1]) / batch.scale[:, None]),
        np.abs(batch.rates - batch.interest[:, None]) < 1e-8,
        squashed(batch.premiums / 5e-4),
        standardised(batch, batch.market),
        batch.observed,
    ]
    return np.stack(channels, axis=-1)
