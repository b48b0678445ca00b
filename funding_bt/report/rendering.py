"""Rendering results for the terminal or a notebook, or as Markdown, JSON or CSV.

Users' text stays text in each. Rows are laid out by polars, so long tables print quickly.
"""

import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import polars as pl
import polars.selectors as cs

from funding_bt.errors import unknown
from funding_bt.report.tables import TableView, plain_view

FORMS = ("table", "markdown", "json", "csv")
WIDTH = 100
NOTEBOOK_ROWS = 100

Data = pl.DataFrame | Mapping[str, Any]  # a table, or tables and lists of sentences by name
Section = TableView | str  # a table or a paragraph

_GAP = "  "
_MARKDOWN_SYNTAX = r"[\\|*`<>\[\]&]|\b_|_\b"
_HTML_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "$": "<span>$</span>"}


class Printable(ABC):
    """A result that prints as its command does, and displays in a notebook."""

    @abstractmethod
    def _data(self) -> Data:
        """Return the exact content, for JSON and CSV."""

    @abstractmethod
    def _sections(self) -> Iterable[Section]:
        """Return the tables and paragraphs that people read."""

    def text(self, form: str = "table") -> str:
        """Return the result as its command prints it.

        Parameters
        ----------
        form
            `table` or `markdown`, which round for reading, or `json` or `csv`, which are exact.
        """
        if form not in FORMS:
            raise unknown("format", form, FORMS)
        if form in ("json", "csv"):
            return (to_json if form == "json" else to_csv)(self._data())
        return (to_terminal if form == "table" else to_markdown)(self._sections())

    def __str__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        return to_html(self._sections())


class PlainTable(Printable):
    """Any table, with all its columns."""

    def __init__(self, table: pl.DataFrame) -> None:
        self.table = table

    def _data(self) -> Data:
        return self.table

    def _sections(self) -> Iterable[Section]:
        return [plain_view(self.table)]


def to_json(data: Data) -> str:
    """Return JSON in which each table is a list of rows."""

    def rows(table: pl.DataFrame) -> msgspec.Raw:
        return msgspec.Raw(_with_iso_times(table).write_json())

    return msgspec.json.format(msgspec.json.encode(data, enc_hook=rows), indent=1).decode()


def to_csv(data: Data) -> str:
    """Return CSV. Several tables become one, whose `table` column names each row's."""
    if not isinstance(data, pl.DataFrame):
        tables = (
            table.select(pl.lit(name).alias("table"), pl.all())
            for name, table in data.items()
            if isinstance(table, pl.DataFrame)
        )
        data = pl.concat(tables, how="diagonal_relaxed")
    # A leading apostrophe keeps a spreadsheet from running text as a formula.
    defused = pl.col(pl.String).str.replace(r"^([=+\-@\t\r])", "'$1")
    return _with_iso_times(data).with_columns(defused).write_csv().rstrip("\n")


def _with_iso_times(table: pl.DataFrame) -> pl.DataFrame:
    return table.with_columns(cs.datetime().dt.strftime("%Y-%m-%dT%H:%M:%SZ"))


def to_terminal(sections: Iterable[Section]) -> str:
    """Return aligned text, with paragraphs wrapped to `WIDTH`."""
    parts = []
    for each in sections:
        if isinstance(each, str):
            parts.append(_wrapped(each))
        else:
            gap = [""] if each.notes and not each.title else []
            title = [_wrapped(each.title)] if each.title else []
            parts.append("\n".join([*title, _aligned(each), *gap, *map(_wrapped, each.notes)]))
    return "\n\n".join(parts)


def _wrapped(text: str) -> str:
    return textwrap.fill(text, WIDTH, subsequent_indent=_GAP, break_on_hyphens=False)


def _aligned(view: TableView) -> str:
    """Lay a view's headings and rows out in columns."""
    cells = view.cells().drop(view.captioned)
    depth = 1 + max((heading.count("\n") for heading in cells.columns), default=0)
    headings = {name: ([""] * depth + name.split("\n"))[-depth:] for name in cells.columns}
    cells = pl.concat([pl.DataFrame(headings), cells])
    widths = {column.name: max(column.str.len_chars().unique()) for column in cells}
    if view.overflow:
        excess = sum(widths.values()) + len(_GAP) * (len(widths) - 1) - WIDTH
        widths[view.overflow] = max(widths[view.overflow] - max(excess, 0), len(view.overflow))

    line = pl.lit("")
    for place, (name, width) in enumerate(widths.items()):
        cell = pl.nth(place)
        cell = cell.str.pad_end(width) if name in view.words else cell.str.pad_start(width)
        if name == view.overflow:
            indent = sum(list(widths.values())[:place]) + len(_GAP) * place
            broken = cell.str.extract_all(f".{{1,{WIDTH - indent}}}").list.join("\n" + " " * indent)
            alone = broken + "\n" + " " * (indent + width)
            cell = pl.when(cell.str.len_chars() > width).then(alone).otherwise(cell)
        line = pl.concat_str(line, cell, separator=_GAP) if place else cell
    lines = cells.select(line.str.strip_chars_end(" ")).to_series()
    if view.caption is None:
        return lines.str.join("\n").item() or ""

    captions = view.table.select(view.caption).to_series()
    long = captions.filter(captions.str.len_chars() > WIDTH).unique()
    caption = pl.lit(captions.replace(long, pl.Series(map(_wrapped, long), dtype=pl.String)))
    opening = "\n" + caption + "\n" + "\n".join(lines[:depth]) + "\n"
    starts = pl.when(caption.ne_missing(caption.shift())).then(opening).otherwise(pl.lit(""))
    return str(pl.select((starts + pl.lit(lines[depth:])).str.join("\n")).item())[1:]


def to_markdown(sections: Iterable[Section]) -> str:
    """Return Markdown with GitHub's tables."""

    def escaped(text: pl.Expr) -> pl.Expr:
        return text.str.replace_all(_MARKDOWN_SYNTAX, r"\$0").str.replace_all("\n", " ")

    def paragraph(text: str) -> str:
        return str(pl.select(escaped(pl.lit(text))).item())

    def table(view: TableView) -> Iterable[str]:
        header = " | ".join(paragraph(name).strip() for name in view.columns)
        rule = " | ".join("---" if name in view.words else "---:" for name in view.columns)
        cells = escaped(pl.all()).str.replace_all(r"(^|/) +", "$1")
        rows = view.cells().select(pl.concat_str(cells, separator=" | ")).to_series()
        yield from [f"### {paragraph(view.title)}"] if view.title else []
        yield "\n".join(f"| {row} |" for row in (header, rule, *rows.to_list()))
        yield from map(paragraph, view.notes)

    parts = ([paragraph(each)] if isinstance(each, str) else table(each) for each in sections)
    return "\n\n".join(text for part in parts for text in part)


def to_html(sections: Iterable[Section]) -> str:
    """Return HTML for a notebook, with the first `NOTEBOOK_ROWS` of each table."""

    def element(tag: str, text: str, align: str = "left") -> str:
        escaped = text.translate(str.maketrans(_HTML_ESCAPES))  # a pair of $ would start a formula
        return f'<{tag} style="text-align: {align}">{escaped}</{tag}>'

    def table(view: TableView) -> str:
        aligns = ["left" if name in view.words else "right" for name in view.columns]

        def row(tag: str, cells: Iterable[str]) -> str:
            pairs = zip(cells, aligns, strict=True)
            return f"<tr>{''.join(element(tag, *pair) for pair in pairs)}</tr>"

        title = element("h4", view.title) if view.title else ""
        body = "".join(row("td", cells) for cells in view.cells().rows())
        notes = "".join(element("p", note) for note in view.notes)
        head = f"<thead>{row('th', view.columns)}</thead>"
        return f"{title}<table>{head}<tbody>{body}</tbody></table>{notes}"

    return "\n".join(
        element("p", each) if isinstance(each, str) else table(each.head(NOTEBOOK_ROWS))
        for each in sections
    )
