"""A grid of options, spelt out as one model's text for each combination."""

import math
from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any

from msgspec.structs import asdict

from funding_bt.errors import InputError
from funding_bt.models.registry import MODELS, split

MOST_MODELS = 1000

Grid = dict[str, Any]  # `model`, and a value or a list of values for each option


def expand(grids: Iterable[Grid], window: str) -> Iterator[str]:
    """Yield each combination's text. Defaults are left out, so a plain model keeps its name."""
    for grid in grids:
        axes = {key: v if isinstance(v, list | tuple) else [v] for key, v in grid.items()}
        if "model" not in axes or not all(axes.values()):
            raise InputError(
                'Give each [[grid]] a model and values, as in model = "ou" and window = ["72h"].'
            )
        if (size := math.prod(map(len, axes.values()))) > MOST_MODELS:
            raise InputError(f"A [[grid]] has {size:,} combinations. Keep it to {MOST_MODELS:,}.")
        for model, *values in product(map(str, axes.pop("model")), *axes.values()):
            file, name, fixed = split(model)
            defaults = asdict(MODELS[name]()) if file is None and name in MODELS else {}
            defaults["window"] = window
            options = [
                f"{key}={str(value).lower() if isinstance(value, bool) else value}"
                for key, value in zip(axes, values, strict=True)
                if key not in defaults or value != defaults[key]
            ]
            yield f"{model}{',' if fixed else ':'}{','.join(options)}" if options else model
