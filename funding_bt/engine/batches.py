"""Dividing a market into batches: the unit of work, and of a Parquet part."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from funding_bt.engine.contracts import LoadedContract, Market
from funding_bt.engine.job import Job
from funding_bt.engine.schedule import ForecastSpec
from funding_bt.market.series import Series
from funding_bt.scratch import LazyList, Ref

# Sizes are in plain forecast rows. They bound memory whatever the size of the run.
BATCH_ROWS = 100_000
SPLIT_ROWS = 500_000
_OBSERVATIONS_A_ROW = 16


@dataclass(frozen=True)
class Batch:
    """Some contracts of one venue.

    A contract too large for one batch gets several, each with one `spec` and one of `slices` equal
    runs of its targets.
    """

    venue: str
    series: LazyList[Series]
    oversize: int = 0  # the rows of such a contract
    spec: ForecastSpec | None = None
    slice_number: int = 0
    slices: int = 1


def group_contracts(market: Market, job: Job, workers: int) -> Iterator[Batch]:
    """Group whole contracts, into batches enough to keep every worker busy."""
    weight = sum(model.row_weight for model in job.models.values())

    def rows_of(contract: LoadedContract) -> int:
        return weight * contract.targets + contract.observations // _OBSERVATIONS_A_ROW

    most = min(BATCH_ROWS, sum(map(rows_of, market.contracts)) / (2 * workers))
    for venue, contracts in groupby(market.contracts, lambda contract: contract.venue):
        refs, rows = list[Ref[list[Series]]](), 0
        for contract in contracts:
            if (forecasts := weight * contract.targets) > SPLIT_ROWS:
                yield from [Batch(venue, LazyList(refs))] if refs else []
                yield Batch(venue, LazyList([contract.series]), forecasts)
                refs, rows = [], 0
                continue
            refs.append(contract.series)
            if (rows := rows + rows_of(contract)) >= most:
                yield Batch(venue, LazyList(refs))
                refs, rows = [], 0
        if refs:
            yield Batch(venue, LazyList(refs))


def split(batch: Batch, job: Job) -> list[Batch]:
    """Split a batch of one very large contract by lead and horizon, and then by time."""
    if not batch.oversize:
        return [batch]
    slices = math.ceil(batch.oversize / len(job.specs) / BATCH_ROWS)
    return [
        replace(batch, spec=spec, slice_number=number, slices=slices)
        for spec in job.specs
        for number in range(slices)
    ]
