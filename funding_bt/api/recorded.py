"""What the results of `backtest` and `pnl` both tell from their `run.json`."""

from functools import cached_property
from typing import Any

import msgspec

from funding_bt.runs.manifest import Manifest


class Recorded:
    """The properties that a result reads from its manifest."""

    record: Manifest

    @cached_property
    def manifest(self) -> dict[str, Any]:
        """The content of `run.json`."""
        return dict(msgspec.json.decode(self.record.to_json()))

    @property
    def simulated(self) -> bool:
        """Whether any of its data is simulated."""
        return self.record.simulated

    @property
    def notes(self) -> list[str]:
        """What was left out and why, and what to bear in mind."""
        return list(self.record.notes)

    @property
    def failures(self) -> list[str]:
        """What was asked for and not delivered: a venue, a symbol, a model or current data."""
        return list(self.record.failures)
