"""Downloading data from the venues."""

from collections.abc import Callable

from funding_bt.api.boundary import public
from funding_bt.api.transfer import Transfer
from funding_bt.arguments import Names, PathLike, When
from funding_bt.data import fetching
from funding_bt.progress import listening_to


@public
def fetch(
    venue: Names,
    *,
    symbols: Names | None = None,
    all_symbols: bool = False,
    start: When | None = None,
    end: When | None = None,
    archive: bool = False,
    prices: bool = False,
    base_url: str | None = None,
    store: PathLike | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Transfer:
    """Download the settled rates, premiums and contract terms that the store lacks.

    Rows are saved as they come, so a fetch that fails or is interrupted resumes where it stopped.

    Parameters
    ----------
    venue : str or list of str
        aster, binance, bybit, gate, hyperliquid or okx.
    symbols : str or list of str, optional
        Contracts, in any usual spelling. The default is BTC, ETH and SOL.
    all_symbols : bool
        Fetch every contract, with the delisted ones that the venue still serves.
    start, end : str or datetime, optional
        The UTC period, which includes `start` and not `end`. A time such as "-90d" counts back
        from now. The default is the 60 days before `end`, or before now.
    archive : bool
        Also use Binance's and Gate's bulk files, which reach further back. Binance's may not be
        used commercially.
    prices : bool
        Also store the hourly closes of each perpetual, as the covariate `price`, and of its index,
        as `spot`, in the contract's quote currency. Hyperliquid has no `spot`.
    base_url : str, optional
        A URL to fetch from in place of the venue's hosts, such as a mirror's.
    store : path, optional
        The store's folder. The default is $FUNDING_BT_STORE, or your data folder.
    progress : callable, optional
        Called with the number of contracts fetched so far and their total, from any thread.

    Returns
    -------
    Transfer
        Its `table` has a row for each contract: the counts of new rows, the `last` settlement,
        whether it is `live`, and `rebuild_rmse_bp`, the error in basis points of the rates
        rebuilt from its premiums. Check `failures`, which says what was not delivered.

    Raises
    ------
    FetchError
        If nothing at all was delivered.
    InputError
        If the arguments are wrong, or no symbol is known to the venue.

    Examples
    --------
    >>> transfer = funding_bt.fetch("gate", symbols="btc", prices=True)  # doctest: +SKIP

    The arguments are checked before any request is made:

    >>> funding_bt.fetch("gate", start="2015-01-01", end="2016-01-01")
    Traceback (most recent call last):
    funding_bt.errors.InputError: There is nothing to fetch for those dates. Give ones from 2019 ...
    """
    with listening_to(fetching.FETCHING, progress):
        result = fetching.fetch(
            venue,
            symbols=symbols,
            all_symbols=all_symbols,
            start=start,
            end=end,
            archive=archive,
            prices=prices,
            base_url=base_url,
            store=store,
        )
    return Transfer(**vars(result))
