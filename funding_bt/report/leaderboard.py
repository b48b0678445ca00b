"""A leaderboard for people: in the terminal, within 100 columns, or as Markdown."""

import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import polars as pl

from funding_bt.errors import counted
from funding_bt.evaluation.calibration import LEVELS
from funding_bt.evaluation.leaderboard import GROUP_KEYS
from funding_bt.evaluation.sums import LEAST_SHARE_TO_RANK, SPEC_KEYS
from funding_bt.report.formats import escape_markdown, to_markdown
from funding_bt.times import HOUR, format_duration

WIDTH = 100

Row = Mapping[str, Any]
Skips = Mapping[str, Counter[str]]

_NOMINAL = "/".join(map(str, LEVELS))
HEADINGS = (
    ("", "n"), ("skill", "%"), ("CRPS", "bp"), ("RMSE", "bp"), ("MAE", "bp"), ("RMSE", "skill %"),
    ("log", "score"), ("cover %", _NOMINAL), ("PIT cover %", _NOMINAL),
)  # fmt: skip
_REASONS = {
    "missing_settlement": "with no settlement",
    "after_gap": "after a gap",
    "gap_in_horizon": "with a gap in the horizon",
    "lead_beyond_interval": "with an interval shorter than the lead",
    "no_bars_in_interval": "with no bars inside the interval",
    "warm_up": "in the model's warm-up",
    "too_few_observations": "with too few observations",
    "declined": "declined by the model",
    "failed": "where the model FAILED",
}


def terminal_table(board: pl.DataFrame, skips: Skips) -> str:
    """A block for each group, then the accounts. `skips` is by the names that the table shows."""
    keys = [key for key in board.columns if key in (*GROUP_KEYS, *SPEC_KEYS)]
    rows = board.to_dicts()
    headings = [list(line) for line in zip(*HEADINGS, strict=True)]
    widths = [max(map(len, cells)) for cells in zip(*headings, *map(figures, rows), strict=True)]
    ranks = max(len(_rank(row)) for row in rows)
    room = WIDTH - ranks - 1 - sum(width + 2 for width in widths)
    room = max(1, min(room, max(len("model"), *(len(entrant_name(row)) for row in rows))))

    def line(rank: str, name: str, cells: list[str]) -> list[str]:
        numbers = "".join(cell.rjust(width + 2) for cell, width in zip(cells, widths, strict=True))
        if len(name) <= room:
            return [f"{rank:>{ranks}} {name:<{room}}{numbers}"]
        above = textwrap.wrap(f"{rank:>{ranks}} {name}", WIDTH, subsequent_indent=" " * (ranks + 1))
        return [*above, " " * (ranks + 1 + room) + numbers]

    lines = []
    for (*values, simulated), group in groupby(
        rows, lambda row: [row[key] for key in (*keys, "simulated")]
    ):
        members = list(group)
        title = ", ".join(filter(None, map(key_label, keys, values))) or "all"
        title += " (SIMULATED data)" if simulated else ""
        lines += textwrap.wrap(f"{title}: {_scored(members)}", WIDTH)
        lines += line("", "", headings[0]) + line("#", "model", headings[1])
        for row in members:
            lines += line(_rank(row), entrant_name(row), figures(row))
        lines.append("")
    for note in accounts(rows, skips):
        lines += textwrap.wrap(note, WIDTH, subsequent_indent="  ")
    return "\n".join(lines)


def markdown_table(board: pl.DataFrame, skips: Skips) -> str:
    keys = [key for key in board.columns if key in (*GROUP_KEYS, *SPEC_KEYS, "run", "model")]
    rows = board.to_dicts()
    header = [
        *(key.removesuffix("_hours") for key in keys),
        "data",
        "rank",
        *(" ".join(heading).strip() for heading in HEADINGS),
    ]
    body = [
        [
            *(key_label(key, row[key]) for key in keys),
            "simulated" if row["simulated"] else "real",
            _rank(row),
            *(cell.replace(" ", "") for cell in figures(row)),
        ]
        for row in rows
    ]
    notes = map(escape_markdown, accounts(rows, skips))
    numeric = [column > len(keys) for column in range(len(header))]
    return "\n\n".join([to_markdown(header, body, numeric), *notes])


def key_label(key: str, value: Any) -> str:
    if key not in SPEC_KEYS:
        return str(value)
    return f"{key.removesuffix('_hours')} {format_duration(round(value * HOUR))}" if value else ""


def entrant_name(row: Row) -> str:
    return f"{row['model']} ({row['run']})" if row.get("run") else str(row["model"])


def _rank(row: Row) -> str:
    return str(row["rank"] or "-")


def figures(row: Row) -> list[str]:
    def shown(key: str, decimals: int, factor: float = 1) -> str:
        if row[key] is None:
            return "-"
        value = row[key] * factor
        return f"{value:z.{decimals}f}" if abs(value) < 1000 else f"{value:.1e}".replace("e+0", "e")

    def covers(prefix: str) -> str:
        if row[f"{prefix}_{LEVELS[0]}"] is None:
            return "-"
        return "/".join(f"{100 * row[f'{prefix}_{level}']:2.0f}" for level in LEVELS)

    return [
        f"{row['n']:,}",
        shown("skill", 1, 100),
        *(shown(key, 4) for key in ("crps_bp", "rmse_bp", "mae_bp")),
        shown("skill_rmse", 1, 100),
        shown("log_score", 2),
        covers("cover"),
        covers("pit_cover"),
    ]


def _scored(group: Sequence[Row]) -> str:
    best = group[0]
    if best["rank"] is None:
        return "no target is common to the models, so each is scored on its own"
    most = max(row["forecasts"] for row in group)
    rest = f" (of {most:,}: those that every ranked model forecast)" if most > best["n"] else ""
    if best.get("n_disjoint", best["n"]) < best["n"]:
        rest += f"; they overlap, and amount to {best['n_disjoint']:,} that do not"
    return f"{counted(best['n'], 'target')} scored{rest}"


def accounts(rows: Sequence[Row], skips: Skips) -> list[str]:
    alike: dict[tuple[tuple[str, int], ...], list[str]] = {}
    for name, reasons in skips.items():
        alike.setdefault(tuple(sorted(reasons.items())), []).append(name)
    notes = []
    for pairs, names in alike.items():
        who = "every model" if len(alike) == 1 else ", ".join(names)
        why = ", ".join(f"{count:,} {_REASONS.get(reason, reason)}" for reason, count in pairs)
        total = counted(sum(count for _, count in pairs), "target")
        notes.append(f"Skipped by {who}: {total}{f' ({why})' if why else ''}.")
    if any(row["rank"] is None for row in rows):
        notes.append(
            f"Unranked (-): under {LEAST_SHARE_TO_RANK:.0%} of the fullest model's targets, or "
            "none in common."
        )
    if any(row["ruled_out"] for row in rows):
        notes.append(
            "Log scores leave out the outcomes that a law ruled out; --format json counts them."
        )
    notes.append(
        "Skill is the cut in CRPS against last, a geometric mean over contracts. "
        f"Calibrated models have a PIT cover near {_NOMINAL}."
    )
    return notes
