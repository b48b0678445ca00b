"""The leaderboard as the page shows it, and a paper's published figures beside it."""

from collections.abc import Iterator
from dataclasses import replace

import msgspec
import polars as pl

from funding_bt.errors import counted
from funding_bt.evaluation.comparison import RANKED_BY, ComparisonResults
from funding_bt.evaluation.published import NO_REPLICATION, Figures, Published
from funding_bt.report.comparison import cohort_view
from funding_bt.report.html.page import Item, Notes
from funding_bt.report.labels import LOSS_NAMES, place_of
from funding_bt.report.leaderboard import Skips, leaderboard_views, notes
from funding_bt.report.tables import TableView, number
from funding_bt.runs.manifest import Manifest

_BY_SKILL = {
    "crps": "Ranked by skill, the cut in CRPS against the baseline",
    "squared": "Ranked by RMSE skill, the cut in RMSE against the baseline",
}
_COVERS = (
    "Cover is the share of outcomes inside an interval or on its ends, which rates stuck at one "
    "value push up. PIT cover shares those ties out fairly, so it is the one to judge by."
)
_OVERLAP = (
    "Horizons overlap, so neighbouring targets share settlements and n overstates the evidence: "
    "the last column counts the targets that do not overlap. The tests allow for this."
)


def standings_views(board: pl.DataFrame, loss: str) -> list[TableView]:
    """Return a leaderboard's views, titled by their order. `loss` is the design's."""
    order = f"Ranked by {LOSS_NAMES[loss]}"
    if loss in _BY_SKILL and board[RANKED_BY[loss]].count():  # with no baseline there is no skill
        order = _BY_SKILL[loss]
    views = []
    for view in leaderboard_views(board):
        columns = dict(view.columns)
        if board["simulated"].n_unique() == 1:  # then the top of the page says which
            columns.pop("data", None)
        if _overlaps(board):
            columns["n without overlap"] = number("n_disjoint")
        views.append(replace(view, columns=columns, title=view.title or order))
    return views


def _overlaps(board: pl.DataFrame) -> bool:
    return "n_disjoint" in board.columns and (board["n_disjoint"] < board["n"]).any()


def leaderboard_items(results: ComparisonResults, skips: Skips) -> list[Item]:
    """Return the leaderboard and the notes that explain it."""
    board = results.board
    texts = [
        *notes(board, skips),
        *([_COVERS] if board["cover_50"].count() else []),
        *([_OVERLAP] if _overlaps(board) else []),
    ]
    return [*standings_views(board, results.design.loss), *(Notes([text]) for text in texts)]


def published_items(results: ComparisonResults, record: Manifest) -> Iterator[Item]:
    """Yield the run's scores and tests beside a paper's, if its scenario states those."""
    if not record.settings.get("published"):
        return
    paper = msgspec.convert(record.settings["published"], Published)
    yield f"The paper's figures are from {paper.source}."
    if record.simulated:
        yield NO_REPLICATION
    searched, pairs = results.tables["searches"].drop_nulls("spa_p"), results.tables["pairs"]
    if paper.reality_check_p is not None and len(searched):
        last = searched.row(-1, named=True)
        yield (
            f"Reality Check over {counted(last['candidates'], 'configuration')} against "
            f"{last['baseline']}, {place_of(last)}: p = {last['reality_check_p']:.4f} here, "
            f"and {paper.reality_check_p:.4f} in the paper."
        )
    if paper.significant:
        counts = pairs.group_by("baseline", maintain_order=True).agg(pl.sum("significant")).rows()
        here = ", ".join(f"{count} against {name}" for name, count in counts)
        yield (
            f"Of {counted(len(pairs), 'Diebold–Mariano test')}, these survive Holm here: {here}. "
            f"In the paper: {paper.significant}."
        )
    yield from _beside_the_paper(results.board, paper)


def _beside_the_paper(board: pl.DataFrame, paper: Published) -> Iterator[TableView]:
    next_settlement = [row for row in board.to_dicts()[::-1] if place_of(row) == row["venue"]]
    ours = {(row["venue"], row["model"]): row for row in next_settlement}
    rows = [
        ours[each.venue, each.model]
        | {f"paper {key}": value for key, value in msgspec.structs.asdict(each).items()}
        for each in paper.figures
        if (each.venue, each.model) in ours
    ]
    columns: dict[str, pl.Expr] = {}
    for key in Figures.__struct_fields__[2:]:
        kind, detail = key.split("_")
        name, decimals, factor = (
            (f"{detail}% cover", 1, 100) if kind == "cover" else (f"{kind.upper()} bp", 4, 1)
        )
        columns[f"{name}: ours"] = number(key, decimals, factor=factor)
        columns[f"{name}: paper"] = number(f"paper {key}", decimals, factor=factor)
    if rows:
        table = pl.DataFrame(rows).drop("run", strict=False)
        yield cohort_view("Ours and the paper's", table, ["model"], columns, "")
