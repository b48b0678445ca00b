"""`carry`: contracts, and one asset across two venues, ranked by expected funding."""

from functools import partial
from typing import Any

from funding_bt.api.boundary import public
from funding_bt.api.forecast import Outlook
from funding_bt.arguments import Names
from funding_bt.report.outlook import carry_view
from funding_bt.strategy import carry as screen


@public
def carry(venue: Names, *, cost: str = screen.DEFAULT_COST, **options: Any) -> Outlook:
    """Rank positions by the funding that they are expected to receive."""
    return Outlook(*screen.carry(venue, cost=cost, **options), partial(carry_view, cost=cost))
