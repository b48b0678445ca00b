"""Where a run is made: its staging folder, its executor, and its loaded market."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from funding_bt.arguments import PathLike
from funding_bt.data.loading import Selection, select_contracts
from funding_bt.data.request import DataRequest
from funding_bt.engine.request import Request
from funding_bt.engine.settings import Settings
from funding_bt.errors import InputError
from funding_bt.models.custom.wrappers import check_portable
from funding_bt.parallel import Executor
from funding_bt.runs.publishing import Destination, Staging
from funding_bt.scratch import ScratchStore


@dataclass(frozen=True)
class Workspace:
    """`staging` is None for a run that stays in memory."""

    data: DataRequest
    executor: Executor
    staging: Staging | None

    def select_contracts(self, notes: list[str]) -> Selection:
        scratch = ScratchStore(self.staging.scratch if self.staging else None)
        return select_contracts(self.data, self.executor, scratch, notes)


def destination_of(settings: Settings, default_runs: PathLike | None) -> Destination | None:
    """Return where the run goes, having checked that nothing there would be lost."""
    if place := settings.out or settings.runs or default_runs:
        destination = Destination(Path(place).expanduser(), dated=not settings.out)
        destination.check()
        return destination
    if settings.cluster or settings.report is True:
        raise InputError("`cluster` and `report=True` need a run folder. Give `out` or `runs`.")
    return None


@contextmanager
def open_workspace(request: Request, destination: Destination | None) -> Iterator[Workspace]:
    """Make the staging folder and connect to any cluster. Both end with the block."""
    data = request.data
    executor: Executor = request.threads()
    with ExitStack() as stack:
        staging = stack.enter_context(destination.staging()) if destination else None
        if staging and (address := request.settings.cluster):
            from funding_bt.engine.cluster import connect

            check_portable(request.models)
            executor = stack.enter_context(connect(address, executor.jobs, staging.root))
            covariates = {name: _absolute(sources) for name, sources in data.covariates.items()}
            data = replace(data, data=_absolute(data.data), covariates=covariates)
        yield Workspace(data, executor, staging)


def _absolute(sources: Sequence[Any]) -> list[Any]:
    """Make paths absolute, as workers have working folders of their own."""
    return [
        Path(each).expanduser().absolute() if isinstance(each, str | os.PathLike) and each else each
        for each in sources
    ]
