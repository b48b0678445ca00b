"""Gradient-boosted trees on the scale-free features, by LightGBM: one booster a quantile."""

from typing import Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta

from funding_bt.models.panel.batch import PanelBatch, TrainingSet
from funding_bt.models.panel.interface import PanelModel
from funding_bt.models.panel.regression import LEVELS, as_quantiles

_ROWS_BEYOND_QUANTILE = 10  # in each leaf, or the outer quantiles would follow single outcomes
_TOTAL_LEARNING_RATE = 4.0  # shared among the trees


class Gbm(PanelModel, frozen=True):
    """Boosted trees, trained across contracts. It needs the extra `gbm`."""

    cache: bool = True
    trees: Annotated[int, Meta(ge=1, le=10_000)] = 16
    leaves: Annotated[int, Meta(ge=2, le=1024)] = 8

    libraries: ClassVar[tuple[str, ...]] = ("lightgbm",)

    def settings(self, level: float) -> dict[str, Any]:
        """Return LightGBM's parameters for the booster of one quantile."""
        return {
            "objective": "quantile",
            "alpha": level,
            "num_leaves": self.leaves,
            "learning_rate": min(_TOTAL_LEARNING_RATE / self.trees, 0.5),
            "min_data_in_leaf": round(_ROWS_BEYOND_QUANTILE / min(level, 1 - level)),
            "feature_fraction": 0.5,
            "feature_pre_filter": False,
            "max_bin": 31,
            "bin_construct_sample_cnt": 2000,
            "enable_bundle": False,
            "is_enable_sparse": False,
            "seed": self.seed,
            "deterministic": True,
            "force_col_wise": True,
            "num_threads": 1,  # the engine runs several fits at once instead
            "verbosity": -1,
        }

    def fit(self, train: TrainingSet) -> Any:
        import lightgbm

        names = train.informative_features()
        data = lightgbm.Dataset(train.select_features(names), train.scaled_outcome)
        boosters = (
            lightgbm.train(self.settings(level), data, self.trees, keep_training_booster=True)
            for level in LEVELS
        )
        return {"features": names, "boosters": [each.model_to_string() for each in boosters]}

    def predict(self, state: Any, batch: PanelBatch) -> Any:  # type: ignore[override]
        import lightgbm

        features = batch.select_features(state["features"])
        boosters = (lightgbm.Booster(model_str=text) for text in state["boosters"])
        scaled = [booster.predict(features, num_threads=1) for booster in boosters]
        return as_quantiles(batch, np.column_stack(scaled))
