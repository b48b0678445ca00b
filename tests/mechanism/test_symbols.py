import pytest

from funding_bt.mechanism.symbols import SymbolForm, sized_asset, sized_assets, split_pair
from funding_bt.mechanism.venue import load_venue


@pytest.mark.parametrize(
    ("venue", "text", "native"),
    [
        ("okx", "BTC-USD_UM-SWAP", "BTC-USD_UM-SWAP"),
        ("okx", "btc-usd-swap", "BTC-USD-SWAP"),
        ("okx", "BTC/USD:BTC", "BTC-USD-SWAP"),
        ("binance", "BTCUSDT 永续", "BTCUSDT"),
        ("binance", "BTCUSDT永續合約", "BTCUSDT"),
        ("binance", "ETHUSDC Бессрочный", "ETHUSDC"),
        ("binance", "BTCUSDT_250328", "BTCUSDT_250328"),
        ("binance", "fdusd", "FDUSDUSDT"),
        ("binance", "TUSDT", "TUSDT"),
        ("binance", "USDEUSDT", "USDEUSDT"),
        ("bybit", "BTCUSD", "BTCUSD"),
        ("bybit", "BTCPERP", "BTCPERP"),
        ("bybit", "PERP", "PERPUSDT"),
        ("gate", "PERP/USDT:USDT", "PERP_USDT"),
        ("gate", "BNBUSD", "BNB_USD"),
        ("gate", "BNBBUSD", "BNB_BUSD"),
        ("hyperliquid", "FLX-ZORP/USDH:USDH", "flx:ZORP"),
        ("hyperliquid", "CASH-TSLA_USDT0_USDT0", "cash:TSLA"),
    ],
)
def test_a_quote_is_added_only_to_a_name_that_has_none(venue, text, native):
    form = load_venue(venue).symbols
    assert form.native(text) == native
    assert form.native(native) == native


def test_a_quote_may_have_a_form_of_its_own():
    form = SymbolForm("{base}{quote}", by_quote=(("USDC", "{base}PERP"), ("USD", "{base}USD_PERP")))
    spellings = ["BTC/USDC:USDC", "btcperp", "BTCUSD CM Perpetual", "BTCUSD_PERP", "btc"]
    expected = ["BTCPERP", "BTCPERP", "BTCUSD_PERP", "BTCUSD_PERP", "BTCUSDT"]
    assert list(map(form.native, spellings)) == expected
    assert form.match("BTCUSDT", ["BTCPERP"]) == []


@pytest.mark.parametrize("symbol", ["XBTUSD", "BTC-USD", "BTCUSDT_UMCBL", "PF_XBTUSD", "XBTUSDTM"])
def test_a_venue_with_no_form_keeps_its_names(symbol):
    assert SymbolForm().native(symbol) == symbol
    assert split_pair(symbol)[1] in ("USD", "USDT")


def test_a_coin_finds_its_contract_on_a_venue_with_no_form():
    for held in ("XBTUSD", "BTC-USD", "BTCUSDT_UMCBL"):
        assert SymbolForm().match("btc", [held, "ETHUSD"]) == [held]


def test_one_builders_market_is_not_anothers():
    form = load_venue("hyperliquid").symbols
    assert form.match("flx:TSLA", ["xyz:TSLA", "TSLA"]) == []


def test_sizes():
    names = ["kPEPE", "1000PEPEUSDT", "SHIB1000PERP", "1MBABYDOGEUSDT", "MBABYDOGE_USDT", "1INCH"]
    assert list(map(sized_asset, names)) == [
        ("PEPE", 1000), ("PEPE", 1000), ("SHIB", 1000), ("BABYDOGE", 10**6), ("BABYDOGE", 10**6),
        ("1INCH", 1),
    ]  # fmt: skip


def test_gates_m_is_a_million_only_beside_a_contract_on_a_million():
    sized = sized_assets(["MPUP_USDT", "1000000PUPUSDT", "MASK_USDT", "ASKUSDT", "1000ASKUSDT"])
    assert (sized["MPUP_USDT"], sized["MASK_USDT"]) == (("PUP", 10**6), ("MASK", 1))
