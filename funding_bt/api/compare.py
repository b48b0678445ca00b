"""`compare`: which differences between models are more than chance."""

from dataclasses import dataclass, field
from typing import Any

import msgspec
import polars as pl

from funding_bt.api.boundary import public
from funding_bt.arguments import Names, as_list
from funding_bt.config import convert
from funding_bt.evaluation.comparison import ComparisonResults, run_tests
from funding_bt.evaluation.design import Design
from funding_bt.evaluation.run_set import RunSet, open_runs
from funding_bt.parallel import in_parallel
from funding_bt.report.formats import to_csv, to_json
from funding_bt.report.verdict import verdict
from funding_bt.report.views import as_text, comparison_views


@dataclass(frozen=True, eq=False)
class Comparison:
    """A `verdict` for each venue, the runs' `failures`, and the tables of docs/formats.md."""

    verdict: list[str]
    failures: list[str]
    models: pl.DataFrame
    pairs: pl.DataFrame
    searches: pl.DataFrame
    coverage: pl.DataFrame
    _findings: ComparisonResults = field(repr=False)

    def __str__(self) -> str:
        return self.text()

    def text(self, form: str = "table") -> str:
        """As the command prints it: `table`, `markdown`, `json` or `csv`."""
        tables = self._findings.tables
        if form == "json":
            return to_json({"verdict": self.verdict, "failures": self.failures, **tables})
        if form == "csv":
            named = (
                table.select(pl.lit(name).alias("table"), pl.all())
                for name, table in tables.items()
            )
            return to_csv(pl.concat(named, how="diagonal"))
        views = list(comparison_views(self._findings))
        return as_text([*self.verdict, *self.failures], views, form)


@public
def compare(
    *runs: Any,
    baseline: Names | None = None,
    models: Names | None = None,
    by: str | None = None,
    loss: str | None = None,
    level: float | None = None,
    seed: int | None = None,
) -> Comparison:
    """Test the models of one or more runs, as for `leaderboard`, on the targets that they share.

    Each of `models` (by default all) meets each `baseline` (`last`) in a Diebold–Mariano test on
    each `venue`, or `by="symbol"` on each contract. `loss` is `crps`, `squared` or `absolute`.
    Arguments that are None come from the first run's scenario, if it has a `[compare]`.
    """
    run_set = open_runs(runs)
    given = {"by": by, "loss": loss, "level": level, "seed": seed}
    design = design_of(run_set, baselines=as_list(baseline), models=as_list(models), **given)
    findings = run_tests(run_set.sources, design, in_parallel)
    return Comparison(verdict(findings), run_set.failures(), **findings.tables, _findings=findings)


def design_of(run_set: RunSet, **given: Any) -> Design:
    manifest = msgspec.to_builtins(run_set.first.record)
    stated = dict(manifest["settings"].get("compare", {}))
    # --model may have replaced the models that the scenario names.
    held = {
        model
        for series in manifest["series"]
        for model, own in series["models"].items()
        if own["forecast"]
    }
    for key in ("baselines", "models"):
        stated[key] = [name for name in stated.get(key, ()) if name in held]
    chosen = {key: value for key, value in given.items() if value not in (None, [])}
    return convert(stated | chosen, Design, "the options")
