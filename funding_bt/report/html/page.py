"""The report as one HTML page that needs no network."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

import jinja2
import msgspec
import polars as pl

from funding_bt.evaluation.common_targets import POOLED
from funding_bt.evaluation.comparison import ComparisonResults
from funding_bt.evaluation.published import Figures, Published
from funding_bt.report.comparison import cohort_view, comparison_views
from funding_bt.report.figures import data_figures
from funding_bt.report.figures.figure import Figure, Spec
from funding_bt.report.figures.score_figures import ScoreFigures
from funding_bt.report.html.latest_fans import fan_figure
from funding_bt.report.labels import model_name, place_of
from funding_bt.report.leaderboard import Skips, leaderboard_views
from funding_bt.report.leaderboard import notes as leaderboard_notes
from funding_bt.report.tables import TableView, number
from funding_bt.report.verdict import verdict
from funding_bt.version import __version__

MOST_ROWS = 2000

Manifests = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Section:
    title: str
    figures: Sequence[Figure] = ()
    views: Sequence[TableView] = ()
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Page:
    manifests: Manifests
    verdict: list[str]
    failures: list[str]
    sections: list[Section]
    fans: list[Spec] = field(repr=False)
    colours: dict[str, str]

    @property
    def figures(self) -> list[Figure]:
        return [figure for section in self.sections for figure in section.figures]

    def html(self, library: str) -> str:
        """`library` is the script that draws the figures."""
        assets = files(__package__) / "assets"
        environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
        environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
        return environment.from_string((assets / "page.html").read_text("utf-8")).render(
            page=self,
            simulated=any(each["simulated"] for each in self.manifests.values()),
            data={"specs": {each.name: each.spec for each in self.figures}, "fans": self.fans},
            settings={label: _settings(each) for label, each in self.manifests.items()},
            style=(assets / "page.css").read_text("utf-8"),
            script=(assets / "page.js").read_text("utf-8"),
            library=library,
            version=__version__,
        )


def compose(
    findings: ComparisonResults, manifests: Manifests, skips: Skips, failures: list[str]
) -> Page:
    """`findings` must have been inspected by a `FanCutter`. Sections without data are left out."""
    board = findings.board
    scores, rows = ScoreFigures(findings), board.to_dicts()
    entries = {
        (each["venue"], each["symbol"], each["first"]): each
        for manifest in manifests.values()
        for each in manifest["series"]
    }
    records, fans = list(entries.values()), _fans(findings, rows)
    simulated = bool(board["simulated"].any())
    rebuilt = data_figures.reconstruction_figure(data_figures.kernel_errors(records))
    notes = list(dict.fromkeys(note for each in manifests.values() for note in each["notes"]))
    sections = [
        Section("Leaderboard", (), leaderboard_views(board), [*leaderboard_notes(board, skips)]),
        *_published(findings, board, next(iter(manifests.values()))),
        Section("Errors", list(scores.errors())),
        Section("Calibration", [*scores.coverage(), *scores.histograms()]),
        Section("Forecasts", [fan_figure(fans, scores.colours, simulated)] if fans else []),
        Section("Through time", list(scores.running_losses())),
        Section("Configurations", list(scores.sweeps())),
        Section("Leads and horizons", list(scores.questions())),
        Section("Tests", views=[each.head(MOST_ROWS) for each in comparison_views(findings)]),
        Section("Mechanism", [*data_figures.mechanism_figures(records), *rebuilt]),
        Section("Data", list(data_figures.gap_figure(records)), notes=notes[:MOST_ROWS]),
    ]
    filled = [each for each in sections if each.figures or each.views or each.notes]
    return Page(manifests, verdict(findings), failures, filled, fans, scores.colours)


def _fans(findings: ComparisonResults, rows: list[dict[str, Any]]) -> list[Spec]:
    """For each contract, the best model's first."""
    order = list(
        dict.fromkeys(map(model_name, sorted(rows, key=lambda row: row["venue"] != POOLED)))
    )
    fans = []
    for own in findings.inspected:
        named = [(findings.name(model_key), task_key, fan) for task_key, model_key, fan in own]
        for model, task_key, fan in sorted(named, key=lambda each: order.index(each[0])):
            contract = place_of(task_key._asdict())
            fans.append(
                {"contract": contract, "model": model, "heading": f"{contract}: {model}"} | fan
            )
    return fans


def _published(
    findings: ComparisonResults, board: pl.DataFrame, manifest: Mapping[str, Any]
) -> Iterator[Section]:
    if not manifest["settings"].get("published"):
        return
    paper = msgspec.convert(manifest["settings"]["published"], Published)
    plain = [row for row in board.to_dicts()[::-1] if place_of(row) == row["venue"]]
    ours = {(row["venue"], row["model"]): row for row in plain}
    rows = [
        ours[each.venue, each.model]
        | {f"their {k}": v for k, v in msgspec.structs.asdict(each).items()}
        for each in paper.figures
        if (each.venue, each.model) in ours
    ]
    columns: dict[str, pl.Expr] = {}
    for key in Figures.__struct_fields__[2:]:
        kind, detail = key.split("_")
        name, decimals, factor = (
            (f"{detail}% cover", 1, 100) if kind == "cover" else (f"{kind.upper()} bp", 4, 1)
        )
        columns |= {
            f"{name}: ours": number(key, decimals, factor=factor),
            f"{name}: paper": number(f"their {key}", decimals, factor=factor),
        }
    notes = [f"The paper's figures are from {paper.source}."]
    if manifest["simulated"]:
        notes.append(
            "Ours are from SIMULATED data, so this is no replication: compare patterns only."
        )
    searched, pairs = findings.tables["searches"].drop_nulls("spa_p"), findings.tables["pairs"]
    if paper.reality_check_p is not None and len(searched):
        last = searched.row(-1, named=True)
        notes.append(
            f"Reality Check over {last['candidates']} configurations against {last['baseline']}, "
            f"{place_of(last)}: p = {last['reality_check_p']:.4f} here, "
            f"and {paper.reality_check_p:.4f} in the paper."
        )
    if paper.significant:
        counts = pairs.group_by("baseline", maintain_order=True).agg(pl.sum("significant")).rows()
        own = ", ".join(f"{count} against {name}" for name, count in counts)
        notes.append(
            f"Of {len(pairs)} Diebold–Mariano tests, these survive Holm here: {own}. "
            f"In the paper: {paper.significant}."
        )
    table = pl.DataFrame(rows).drop("run", strict=False)
    views = [cohort_view("Ours and the paper's", table, ["model"], columns, "")] if rows else []
    yield Section("Published figures", views=views, notes=notes)


def _settings(manifest: Mapping[str, Any]) -> dict[str, str]:
    """What was set, and what identifies the run."""
    own = {key: manifest[key] for key in ("created", "package_version", "fingerprint")}
    stated = {
        key: value for key, value in manifest["settings"].items() if value and key != "published"
    }
    shown = own | stated | {"models": manifest["models"]}
    return {
        key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for key, value in shown.items()
    }
