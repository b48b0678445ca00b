"""How figures tell models and runs apart: a colour for each model, and a stroke for each run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from typing import NamedTuple

from funding_bt.evaluation.matrices import ModelKey
from funding_bt.report.figures.charts import coloured, colours_of
from funding_bt.report.figures.figure import Spec


class RunStyle(NamedTuple):
    """A run's lines in a chart and in a table, and the opacity of its bars."""

    dash: list[int]
    css: str
    opacity: float


_RUN_STYLES = (
    RunStyle([1, 0], "solid", 1),
    RunStyle([6, 3], "dashed", 0.55),
    RunStyle([2, 2], "dotted", 0.3),
    RunStyle([8, 3, 2, 3], "double", 0.78),
    RunStyle([2, 6], "groove", 0.18),
)


@dataclass(frozen=True, eq=False)
class ModelStyles:
    """The styles of the models that figures show, by the `names` that they are shown under."""

    names: Mapping[ModelKey, str]

    @cached_property
    def colours(self) -> dict[str, str]:
        """Each model's colour, which is the same in every run."""
        by_model = colours_of(model_key.model for model_key in self.names)
        return {name: by_model[model_key.model] for model_key, name in self.names.items()}

    @cached_property
    def runs(self) -> dict[str, RunStyle]:
        """The style of each model's run."""
        by_run = dict(zip(dict.fromkeys(key.run for key in self.names), cycle(_RUN_STYLES)))
        return {name: by_run[model_key.run] for model_key, name in self.names.items()}

    def lines(self, rows: Sequence[Spec]) -> dict[str, Spec]:
        """Return the encodings of lines whose rows name their `model`."""
        colour = coloured("model", self.colours, rows)
        colour["legend"] |= {"symbolType": "stroke", "symbolSize": 400, "symbolStrokeWidth": 2.5}
        dashes = {name: style.dash for name, style in self.runs.items()}
        return {"color": colour, "strokeDash": coloured("model", dashes, rows)}

    def bars(self, rows: Sequence[Spec]) -> dict[str, Spec]:
        """Return the encodings of bars whose rows name their `model`."""
        opacities = {name: style.opacity for name, style in self.runs.items()}
        opacity = coloured("model", opacities, rows, legend=None, type="ordinal")
        opacity["scale"]["type"] = "ordinal"
        return {"color": coloured("model", self.colours, rows, legend=None), "opacity": opacity}
