"""The forecast table: a law as columns, so that a row can be scored from the table alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from funding_bt.arrays import Bools, Floats, Ints
from funding_bt.errors import InputError
from funding_bt.mechanism.law import FAMILIES, QUANTILES, Law, Point, Samples
from funding_bt.mechanism.transform import Transform

G_COLUMNS = [f"g_{name}" for name in Transform._fields]

FORECASTS = pl.Schema(
    {
        **dict.fromkeys(["venue", "symbol", "model"], pl.String()),
        **dict.fromkeys(["origin", "target"], pl.Datetime("ms", "UTC")),
        **dict.fromkeys(["hours", "lead_hours", "horizon_hours", "actual", "mean"], pl.Float64()),
        **dict.fromkeys([*QUANTILES, "p_interest"], pl.Float64()),
        "input": pl.String(),
        "simulated": pl.Boolean(),
        "family": pl.String(),
        **dict.fromkeys(["loc", "scale", "df"], pl.Float64()),
        "samples": pl.List(pl.Float32()),
        **dict.fromkeys(G_COLUMNS, pl.Float64()),
    }
)


class Case(NamedTuple):
    """One contract and one question. A lead or a horizon that was not asked for is zero."""

    venue: str
    symbol: str
    lead_hours: float
    horizon_hours: float
    simulated: bool


LABELS = [*Case._fields, "model", "family"]


@dataclass(frozen=True)
class Block:
    """One model's forecasts for one case, with all that scoring needs. Times are epoch seconds."""

    case: Case
    model: str
    origin: Ints
    target: Ints
    actual: Floats
    mean: Floats
    law: Law
    g: Transform

    def __len__(self) -> int:
        return len(self.target)


@dataclass(frozen=True)
class FullBlock(Block):
    """With the rest of what the table holds."""

    hours: Ints
    from_premium: Bools
    p_interest: Floats


def to_table(blocks: Sequence[FullBlock]) -> pl.DataFrame:
    """The rows of all `blocks`, in the schema `FORECASTS`. NaN becomes null."""
    sizes = list(map(len, blocks))
    owner = pl.Series(np.repeat(np.arange(len(blocks), dtype=np.uint32), sizes))
    labels, numbers = list(map(_labels, blocks)), list(map(_numbers, blocks))
    blank = np.full(max(sizes), np.nan)

    def column(name: str) -> pl.Series:
        if name in LABELS:
            values = pl.Series([each[name] for each in labels], dtype=FORECASTS[name])
            alike = all(each[name] == labels[0][name] for each in labels)
            return values.new_from_index(0, len(owner)) if alike else values.gather(owner)
        if name == "samples":
            return _sample_lists(blocks)
        pieces = (each.get(name, blank[:size]) for each, size in zip(numbers, sizes, strict=True))
        values = pl.Series(np.concatenate(list(pieces)), nan_to_null=not name.startswith("g_"))
        if name == "input":
            return pl.Series(["rates", "premium"]).gather(values.cast(pl.UInt32))
        return values.cast(FORECASTS[name])

    return pl.DataFrame({name: column(name) for name in FORECASTS})


def _labels(block: Block) -> dict[str, Any]:
    family = next(name for name, kind in FAMILIES.items() if type(block.law) is kind)
    asked = {key: getattr(block.case, key) or None for key in ("lead_hours", "horizon_hours")}
    return block.case._asdict() | asked | {"model": block.model, "family": family}


def _numbers(block: FullBlock) -> dict[str, Any]:
    levels = {} if isinstance(block.law, Point) else QUANTILES
    return {
        **{name: vars(block)[name] for name in ("hours", "actual", "mean", "p_interest")},
        "origin": 1000 * block.origin,
        "target": 1000 * block.target,
        "input": block.from_premium,
        **{name: block.law.quantile(block.g, level) for name, level in levels.items()},
        **vars(block.law),
        **dict(zip(G_COLUMNS, block.g, strict=True)),
    }


def _sample_lists(blocks: Sequence[Block]) -> pl.Series:
    nothing = pl.Series(dtype=FORECASTS["samples"])
    if not any(isinstance(block.law, Samples) for block in blocks):
        return nothing.clear(sum(map(len, blocks)))

    def lists(block: Block) -> pl.Series:
        if not (isinstance(block.law, Samples) and len(block)):
            return nothing.clear(len(block))
        padded = pl.Series(block.law.samples.astype(np.float32)).arr.to_list()
        whole = block.law.sizes().min() == block.law.samples.shape[1]
        return padded if whole else padded.list.eval(pl.element().drop_nans())

    return pl.concat(map(lists, blocks))


def stretches(table: pl.DataFrame) -> Iterator[tuple[Case, str, str, slice]]:
    """The case, model, family and rows of each run of rows that share them."""
    labels = pl.col(LABELS)
    starts = table.select(pl.any_horizontal(labels.ne_missing(labels.shift())).arg_true())
    edges = [*starts.to_series(), len(table)]
    firsts = table.select(LABELS)[edges[:-1]].fill_null(0.0).rows()
    for (*case, model, family), edge in zip(firsts, pairwise(edges), strict=True):
        yield Case(*case), model, family, slice(*edge)


def read_blocks(table: pl.LazyFrame) -> list[Block]:
    """The blocks of a forecast table. Only the columns that their laws need are read."""
    found = list(stretches(table.select(LABELS).collect()))
    parameters = {}
    for _, _, family, _ in found:
        if family not in FAMILIES:
            raise InputError(f"Forecasts of the family {family!r} need a newer funding-bt.")
        parameters[family] = [field.name for field in fields(FAMILIES[family])]
    own = {name for names in parameters.values() for name in names}
    held = table.select(
        pl.col("origin", "target").dt.epoch("s"), "actual", "mean", *G_COLUMNS, *own
    )
    numbers = held.collect()
    arrays = {each.name: each.to_numpy(writable=True) for each in numbers if each.name != "samples"}

    def values(name: str, rows: slice) -> Any:
        return _padded(numbers[name][rows]) if name == "samples" else arrays[name][rows]

    return [
        Block(
            case,
            model,
            **{name: values(name, rows) for name in ("origin", "target", "actual", "mean")},
            law=FAMILIES[family](*(values(name, rows) for name in parameters[family])),
            g=Transform(*(values(name, rows) for name in G_COLUMNS)),
        )
        for case, model, family, rows in found
    ]


def _padded(lists: pl.Series) -> Floats:
    sizes = lists.list.len().to_numpy()
    padded = np.full((len(sizes), sizes.max()), np.nan)
    padded[np.arange(sizes.max()) < sizes[:, None]] = lists.explode().to_numpy()
    return padded
