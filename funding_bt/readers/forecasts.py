"""Reading a table of forecasts that were made elsewhere."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from funding_bt.errors import InputError, listing
from funding_bt.market.stamps import EARLY_MS
from funding_bt.readers.cells import Cells, clean_text, parse_numbers, parse_times
from funding_bt.readers.columns import ALIASES, Layout, Roles, assign_roles
from funding_bt.readers.reading import RawTable

_ALIASES = {
    "target": f"target targettime ds {ALIASES['time']}",
    "mean": "mean forecast prediction predicted yhat point",
    "origin": "origin cutoff",
    "symbol": f"{ALIASES['symbol']} uniqueid",
    "venue": ALIASES["venue"],
    "model": "model modelname",
    "lead_hours": "leadhours",
    "horizon_hours": "horizonhours",
}
_QUANTILE = re.compile(r"(?:q|p|quantile)?[ _-]?(\d*[.,]?\d+)(?:[ _(]*(?:%|bps?|pct)\)?)?")
_LARGEST_RATE = 1.0

EXPECTED = (
    "A table of forecasts needs a `target` time, and a `mean` or quantiles such as `q10`, `q50` "
    "and `q90`."
)


@dataclass(frozen=True)
class ExternalForecasts:
    """Times are epoch seconds. `levels` maps the names of quantile columns to their levels."""

    table: pl.DataFrame
    levels: dict[str, float]
    source: str


def _level(name: str) -> float | None:
    """`q025`, `q2.5` and `0.025` are 2.5%. `q5` and `q05` are 5%, and `q975` is 97.5%."""
    if not (match := _QUANTILE.fullmatch(name.strip().lower())):
        return None
    digits = match[1].replace(",", ".")
    if "." not in digits:
        level = int(digits) / 10 ** max(len(digits), 2)
    else:
        level = float(digits) if float(digits) < 1 else round(float(digits) / 100, 12)
    return level if 0 < level < 1 and not name.strip().isdigit() else None


def _roles(names: Sequence[str]) -> Roles:
    columns: dict[str, str] = {}
    twice = assign_roles(names, _ALIASES, columns)
    has_values = "mean" in columns or any(map(_level, names))
    return Roles(columns, twice, "target" in columns and has_values)


LAYOUT = Layout(_roles, EXPECTED)


def read_forecasts(raw: RawTable) -> ExternalForecasts:
    roles = _roles(raw.table.columns)
    if not roles.complete:
        raise InputError(f"{raw.source} has the columns {listing(raw.table.columns)}. {EXPECTED}")
    levels = {name: level for name in raw.table.columns if (level := _level(name))}
    if roles.twice or len(set(levels.values())) < len(levels):
        doubled = roles.twice[0] if roles.twice else "same quantile"
        raise InputError(f"{raw.source} has two columns for the {doubled}. Keep only one.")
    names = roles.columns | {name: name for name in levels}
    numbered = raw.table.select(names.values()).with_row_index("#row", raw.first_row)
    filled = pl.DataFrame(
        clean_text(column) if column.dtype == pl.String else column for column in numbered
    ).filter(pl.any_horizontal(pl.exclude("#row").is_not_null()))
    if filled.is_empty():
        raise InputError(f"{raw.source} has no rows. Save it again, or leave it out.")

    parsed = {"row": filled["#row"]}
    for role, name in names.items():
        cells = Cells(filled[name], filled["#row"], raw.source)
        if role in ("target", "origin"):
            parsed[role] = (parse_times(cells, None)[0].dt.epoch("ms") + EARLY_MS) // 60_000 * 60
        elif role in ("symbol", "venue", "model"):
            cells.refuse(cells.values.is_null(), "names nothing. Fill it in.")
            parsed[role] = cells.values.cast(pl.String)
        elif role.endswith("_hours"):
            parsed[role] = parse_numbers(cells).fill_null(0)
        else:
            # The sign in a name such as `10%` is the level's, not the values'.
            unsigned = cells.values.alias(re.sub(r"(?<=\d)%$", "", name))
            numbers = parse_numbers(replace(cells, values=unsigned))
            cure = "is no rate. Give fractions, or mark the column, as in `mean (bp)`."
            cells.refuse(numbers.abs() > _LARGEST_RATE, cure)
            parsed[role] = numbers
    return ExternalForecasts(pl.DataFrame(parsed), levels, raw.source)
