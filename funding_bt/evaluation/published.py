"""A paper's figures, which a scenario states under `[published]` for the report to show."""

from funding_bt.config import Strict

NO_REPLICATION = (
    "This run is on SIMULATED data, so it is no replication of the published figures. "
    "Add --fetch or --data to use real data."
)


class Figures(Strict, frozen=True, omit_defaults=True):
    """One model's published scores on one venue, named as the leaderboard's columns."""

    venue: str
    model: str
    rmse_bp: float | None = None
    mae_bp: float | None = None
    crps_bp: float | None = None
    cover_50: float | None = None
    cover_80: float | None = None
    cover_95: float | None = None


class Published(Strict, frozen=True):
    """A paper's scores, its Reality Check's p, and in words which of its tests were significant."""

    source: str
    figures: tuple[Figures, ...] = ()
    reality_check_p: float | None = None
    significant: str | None = None
