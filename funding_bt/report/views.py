"""A comparison's tables as people read them, for the terminal, Markdown and the page alike."""

import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import polars as pl

from funding_bt.errors import counted
from funding_bt.evaluation.calibration import LEVELS
from funding_bt.evaluation.comparison import ComparisonResults
from funding_bt.report.formats import escape_markdown
from funding_bt.report.leaderboard import WIDTH, Row
from funding_bt.report.tables import lay_out
from funding_bt.report.verdict import LOSS_NAMES, place_of

Column = Callable[[Row], str]


@dataclass(frozen=True)
class TableView:
    """The first `texts` columns are words, and the rest figures."""

    title: str
    note: str
    header: list[str]
    rows: list[list[str]]
    texts: int

    @classmethod
    def of(
        cls,
        title: str,
        note: str,
        rows: Sequence[Row],
        words: Mapping[str, Column],
        figures: Mapping[str, Column],
    ) -> "TableView":
        columns = {"where": place_of, **words, **figures}
        if len({row["simulated"] for row in rows}) > 1:
            columns["where"] = lambda row: place_of(row) + " (simulated)" * row["simulated"]
        elif rows and rows[0]["simulated"]:
            title += " (SIMULATED data)"
        cells = [[column(row) for column in columns.values()] for row in rows]
        return cls(title, note, list(columns), cells, 1 + len(words))


def number(key: str, form: str = ",", factor: float = 1) -> Column:
    return lambda row: "-" if row.get(key) is None else format(row[key] * factor, form)


def word(key: str) -> Column:
    return lambda row: str(row[key])


def yes_or_no(key: str) -> Column:
    return lambda row: {True: "yes", False: "no", None: "-"}[row[key]]


def p_value(key: str) -> Column:
    return lambda row: (
        "<0.0001" if (row.get(key) or 1) < 1e-4 or row.get(key) == 0 else number(key, ".4f")(row)
    )


def comparison_views(findings: ComparisonResults) -> Iterator[TableView]:
    design, tables, loss = findings.design, findings.tables, LOSS_NAMES[findings.design.loss]
    model = {"model": word("model")}
    yield TableView.of(
        "Model confidence set, and each half of the targets",
        f"A model with p of {design.level:g} or more cannot be ruled out as the best. The halves "
        f"are ranked by mean {loss}.",
        tables["models"].to_dicts(),
        model,
        {
            "#": number("rank"),
            f"{loss} bp": number("loss_bp", ".4f"),
            "p": p_value("mcs_p"),
            "in set": yes_or_no("in_set"),
            "1st half bp": number("first_half_bp", ".4f"),
            "1st #": number("first_half_rank"),
            "2nd half bp": number("second_half_bp", ".4f"),
            "2nd #": number("second_half_rank"),
        },
    )
    pairs = tables["pairs"]
    yield TableView.of(
        f"Diebold–Mariano: {pairs['significant'].sum()} of {counted(pairs['p'].count(), 'test')} "
        "significant after Holm",
        "A negative DM favours the model. The tests are two-sided.",
        pairs.to_dicts(),
        model | {"baseline": word("baseline")},
        {
            "n": number("n"),
            f"{loss} bp": number("loss_bp", ".4f"),
            "baseline bp": number("baseline_bp", ".4f"),
            "DM": number("dm_corrected", "z.2f"),
            "lags": number("lags"),
            "Holm p": p_value("p_holm"),
            "differs": yes_or_no("significant"),
        },
    )
    yield TableView.of(
        "Does the best of all that were tried beat the baseline?",
        "White's Reality Check and Hansen's SPA, on daily mean losses. A small p says yes. "
        "A poor, erratic model can hide a good one from the Reality Check, but not from SPA.",
        tables["searches"].to_dicts(),
        {"baseline": word("baseline")},
        {
            "tried": number("candidates"),
            "days": number("days"),
            "block": number("block_days"),
            "Reality Check p": p_value("reality_check_p"),
            "SPA p": p_value("spa_p"),
        },
    )
    yield _coverage_sheet(tables["coverage"])


def _coverage_sheet(coverage: pl.DataFrame) -> TableView:
    rows = []
    for _, own in groupby(coverage.to_dicts(), lambda row: (place_of(row), row["model"])):
        bands = list(own)
        rows.append(bands[0] | {"bands": bands})

    def each_band(column: Column) -> Column:
        return lambda row: " / ".join(column(band).rjust(4) for band in row["bands"])

    nominal = "/".join(map(str, LEVELS))
    return TableView.of(
        f"Calibration of the {nominal}% bands",
        "A small Kupiec p says that the cover is off, and a small Christoffersen p that misses "
        "come in runs.",
        rows,
        {"model": word("model")},
        {
            "n": number("n"),
            "cover %": each_band(number("cover", ".1f", 100)),
            "Kupiec p": each_band(number("kupiec_p", ".3f")),
            "Christoffersen p": each_band(number("christoffersen_p", ".3f")),
        },
    )


def as_text(paragraphs: Sequence[str], views: Sequence[TableView], form: str) -> str:
    """For the terminal, or as Markdown."""

    def prose(text: str) -> str:
        if form == "markdown":
            return escape_markdown(text)
        return textwrap.fill(text, WIDTH, subsequent_indent="  ", break_on_hyphens=False)

    def table(view: TableView) -> Any:
        numeric = [column >= view.texts for column in range(len(view.header))]
        title = f"### {view.title}" if form == "markdown" else view.title
        parts = (title, lay_out(view.header, view.rows, numeric, form), prose(view.note))
        return ("\n\n" if form == "markdown" else "\n").join(parts)

    return "\n\n".join([*map(prose, paragraphs), *(table(each) for each in views if each.rows)])
