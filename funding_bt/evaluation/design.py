"""What a comparison tests. A scenario can state it in advance, under `[compare]`."""

from typing import Annotated, Literal

from msgspec import Meta

from funding_bt.config import Strict
from funding_bt.evaluation.timeline import Loss


class Design(Strict, frozen=True):
    """`models`, by default all, meet each of `baselines` on each venue, or on each contract."""

    baselines: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    by: Literal["venue", "symbol"] = "venue"
    loss: Loss = "crps"
    level: Annotated[float, Meta(gt=0, le=0.5)] = 0.05
    seed: Annotated[int, Meta(ge=0)] = 0
