"""Gradient-boosted trees on the scale-free features, by LightGBM."""

from typing import Any, ClassVar

import numpy as np

from funding_bt.models.panel.batch import PanelBatch, TrainingSet
from funding_bt.models.panel.interface import PanelModel
from funding_bt.models.panel.regression import LEVELS, as_quantiles


class Gbm(PanelModel, frozen=True):
    """Boosted trees, trained across contracts. It needs the extra `gbm`."""

    cache: bool = True
    trees: int = 40

    libraries: ClassVar[tuple[str, ...]] = ("lightgbm",)

    def fit(self, train: TrainingSet) -> Any:
        import lightgbm

        names = train.informative_features()
        data = lightgbm.Dataset(train.select_features(names), train.scaled_outcome)
        settings = {"objective": "quantile", "num_threads": 1, "verbose": -1, "num_leaves": 15}
        boosters = [
            lightgbm.train(settings | {"alpha": level}, data, self.trees) for level in LEVELS
        ]
        return {"features": names, "boosters": [each.model_to_string() for each in boosters]}

    def predict(self, state: Any, batch: PanelBatch) -> Any:  # type: ignore[override]
        import lightgbm

        features = batch.select_features(state["features"])
        boosters = (lightgbm.Booster(model_str=text) for text in state["boosters"])
        return as_quantiles(
            batch, np.column_stack([b.predict(features, num_threads=1) for b in boosters])
        )
