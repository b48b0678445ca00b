"""The report's figures of scores: errors, calibration, running losses, sweeps and questions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from funding_bt.evaluation.calibration import LEVELS
from funding_bt.evaluation.common_targets import POOLED
from funding_bt.evaluation.comparison import ComparisonResults
from funding_bt.evaluation.matrices import SPEC_KEYS
from funding_bt.evaluation.timeline import PIT_BINS, Timeline
from funding_bt.report.figures.charts import (
    amount,
    category,
    coloured,
    colours_of,
    guide,
    labelled_bars,
    layer,
    moment,
    panels,
)
from funding_bt.report.figures.figure import GREY, Figure, Spec
from funding_bt.report.labels import LOSS_NAMES, Row, cohort_label, model_name, place_of
from funding_bt.report.sweeps import featured, sweeps_of

MOST_PANELS = 12
_CURVE_POINTS = 400


@dataclass(frozen=True, eq=False)
class ScoreFigures:
    findings: ComparisonResults

    @cached_property
    def colours(self) -> dict[str, str]:
        return colours_of(map(self.findings.name, featured(self.findings.model_keys)))

    @cached_property
    def _rows(self) -> list[dict[str, Any]]:
        """The leaderboard's ranked rows."""
        rows = self.findings.board.drop_nulls("rank").to_dicts()
        return [row | {"model": model_name(row), "where": self._where(row)} for row in rows]

    def _where(self, row: Row, label: Callable[[Row], str] = place_of) -> str:
        mixed = self.findings.board["simulated"].n_unique() > 1
        return label(row) + " (simulated)" * (mixed and row["simulated"])

    def _timelines(self) -> Iterator[tuple[str, Timeline, list[tuple[int, str]]]]:
        """Each group's, with the places and names of the featured entrants in it."""
        for group, timeline in self.findings.timelines.items():
            named = enumerate(map(self.findings.name, timeline.model_keys))
            shown = [(i, name) for i, name in named if name in self.colours]
            if group.venue != POOLED:
                yield self._where(group._asdict(), cohort_label), timeline, shown

    def _figure(
        self, name: str, title: str, caption: str, rows: list[Spec], *layers: Spec, **how: Any
    ) -> Iterator[Figure]:
        places = list(dict.fromkeys(row["where"] for row in rows))
        most = how.pop("most", MOST_PANELS)
        if len(places) > most:
            caption += f" The first {most} of {len(places)} panels are drawn."
            rows = [row for row in rows if row["where"] in places[:most]]
        if rows:
            simulated = bool(self.findings.board["simulated"].any())
            yield Figure(name, title, caption, panels(rows, layers, **how), simulated)

    def errors(self) -> Iterator[Figure]:
        shown = [row for row in self._rows if row["model"] in self.colours]
        for name, caption in (
            ("RMSE", "The error of each model's mean. Lower is better."),
            (
                "CRPS",
                "The error of its whole distribution; for a point forecast, the absolute error.",
            ),
        ):
            key = f"{name.lower()}_bp"
            rows = [{k: row[k] for k in ("where", "model", key)} for row in shown]
            value = amount(key, f"{name} (bp)", axis={"tickCount": 3})
            colour = coloured("model", self.colours, rows, legend=None)
            bars = labelled_bars(value, ".3r", colour, y=category("model"))
            how = {"free": "x", "height": {"step": 20}, "width": 150, "columns": self._columns()}
            yield from self._figure(name.lower(), f"{name} by venue", caption, rows, *bars, **how)

    def _columns(self) -> int:
        longest = max(map(len, self.colours))
        return 4 if longest < 10 else 3 if longest < 24 else 2

    def coverage(self) -> Iterator[Figure]:
        rows: list[Spec] = []
        for where, timeline, shown in self._timelines():
            for i, model in ((i, model) for i, model in shown if timeline.pit[i].any()):
                pit, half = timeline.pit[i] / timeline.pit[i].sum(), PIT_BINS // 2
                actual = np.append(0, np.cumsum(pit[half:] + pit[:half][::-1]))
                rows += (
                    {"where": where, "model": model, "nominal": 100 * k / half, "pit": 100 * share}
                    for k, share in enumerate(actual[:-1].round(4).tolist())
                )
        rows += (
            {"where": row["where"], "model": row["model"], "nominal": level}
            | {"closed": round(100 * row[f"cover_{level}"], 2)}
            for row in self._rows
            if row["model"] in self.colours
            and row["cover_50"] is not None
            and row["venue"] != POOLED
            for level in LEVELS
        )
        whole = {"scale": {"domain": [0, 100]}}
        x, colour = (
            amount("nominal", "nominal cover (%)", **whole),
            coloured("model", self.colours, rows),
        )
        line = layer("line", x=x, y=amount("pit", "actual cover (%)", **whole), color=colour)
        line["transform"] = [{"filter": "isValid(datum.pit)"}]
        yield from self._figure(
            "coverage",
            "Nominal against actual coverage",
            "Lines are the PIT cover: on the diagonal a model is calibrated, below it too sure. "
            "Rings are the closed 50, 80 and 95% intervals, which point masses push up.",
            rows,
            guide(x=0, y=0, x2=100, y2=100),
            line,
            layer("point", x=x, y=amount("closed", "actual cover (%)"), color=colour),
            height=220,
        )

    def histograms(self) -> Iterator[Figure]:
        rows = [
            {"where": f"{model} · {where}", "model": model, "from": k / 10, "to": (k + 1) / 10}
            | {"share": round(100 * count / timeline.pit[i].sum(), 2)}
            for where, timeline, shown in self._timelines()
            for i, model in shown
            if timeline.pit[i].any()
            for k, count in enumerate(timeline.pit[i].reshape(10, -1).sum(axis=1).tolist())
        ]
        bars = layer(
            {"type": "bar", "binSpacing": 1},
            x=amount(
                "from", "PIT (probability)", bin={"binned": True}, axis={"values": [0, 0.5, 1]}
            ),
            x2={"field": "to"},
            y=amount("share", "outcomes (%)"),
            color=coloured("model", self.colours, rows, legend=None),
        )
        caption = "Flat at 10% is calibrated. A U is too sure, and a hump too vague."
        how = {"columns": 4, "width": 170, "height": 110, "most": 3 * MOST_PANELS}
        yield from self._figure("pit", "PIT histograms", caption, rows, bars, guide(y=10), **how)

    def running_losses(self) -> Iterator[Figure]:
        rows: list[Spec] = []
        baselines = set()
        loss = self.findings.design.loss
        unit, name = (1e8, "squared error") if loss == "squared" else (1e4, LOSS_NAMES[loss])
        for where, timeline, shown in self._timelines():
            if len(shown) > 1:
                baselines.add(self.findings.name(self.findings.baselines(timeline)[0]))
                excess = unit * self.findings.cumulative_excess_loss(timeline)
                some = np.unique(np.linspace(0, len(excess) - 1, _CURVE_POINTS).astype(int))
                # A model far behind would flatten all the others.
                ends = np.abs(excess[-1, [i for i, _ in shown]])
                ceiling = 2 * max(-excess[-1].min(), np.median(ends))
                rows += (
                    {
                        "where": where,
                        "model": model,
                        "time": 1000 * time,
                        "excess": float(f"{value:.4g}"),
                    }
                    for i, model in shown
                    for time, value in zip(
                        timeline.time[some].tolist(), excess[some, i], strict=True
                    )
                    if value <= ceiling
                )
        against = ", ".join(sorted(baselines))
        y = amount("excess", f"{name} less the baseline's (bp{'²' * (loss == 'squared')})")
        several = len({row["where"] for row in rows}) > 1
        yield from self._figure(
            "cumulative-loss",
            f"Cumulative loss against {against}",
            "Summed over contracts. A line falls while its model beats the baseline. A steady "
            "slope is a lasting edge, and a step is one event. "
            "Lines far above the rest are cut short.",
            rows,
            layer("line", x=moment("time"), y=y, color=coloured("model", self.colours, rows)),
            free="xy",
            **({"height": 220} if several else {"width": 800, "height": 280}),
        )

    def sweeps(self) -> Iterator[Figure]:
        findings, loss = self.findings, LOSS_NAMES[self.findings.design.loss]
        venues = {row["venue"] for row in self._rows}
        for number, sweep in enumerate(sweeps_of(findings.model_keys), 1):
            names = list(map(findings.name, sweep))
            rows = [
                {"where": row["where"], "model": row["model"], "loss": row[f"{loss.lower()}_bp"]}
                | {"kind": names[0] if row["model"] == names[0] else "other configurations"}
                for row in self._rows
                if row["model"] in names and (row["venue"] == POOLED or POOLED not in venues)
            ]
            colours = {names[0]: self.colours[names[0]], "other configurations": GREY}
            dots = layer(
                {"type": "circle", "size": 70, "opacity": 1},
                x=amount("loss", f"{loss} (bp)", scale={"zero": False}, axis={"tickCount": 6}),
                y=category("model", axis={"grid": True}),
                color=coloured("kind", colours, rows),
            )
            yield from self._figure(
                "sweep" if number == 1 else f"sweep-{number}",
                f"{len(names)} configurations of {names[0]}",
                "The axis does not start at zero. The lowest of a search is not confirmed by it: "
                "see the Reality Check.",
                sorted(rows, key=lambda row: (row["where"], row["loss"])),
                dots,
                free="xy",
                columns=1,
                width=480,
                height={"step": 17},
            )

    def questions(self) -> Iterator[Figure]:
        for key in SPEC_KEYS:
            name = key.removesuffix("_hours")
            rows = [
                {"where": self._where(row | {key: None}), "model": row["model"]}
                | {"hours": round(row[key], 3), "skill": round(100 * row["skill"], 2)}
                for row in self._rows
                if row.get(key) and row["skill"] is not None and row["model"] in self.colours
            ]
            x = {
                "field": "hours",
                "type": "ordinal",
                "title": f"{name} (hours)",
                "axis": {"labelAngle": 0},
            }
            y, colour = amount("skill", "CRPS skill (%)"), coloured("model", self.colours, rows)
            line = layer({"type": "line", "point": True}, x=x, y=y, color=colour)
            caption = "The cut in CRPS against last. Higher is better."
            yield from self._figure(
                f"skill-by-{name}", f"Skill by {name}", caption, rows, line, height=220
            )
