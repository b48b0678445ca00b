"""The adapters on replies that the real venues sent, served again from loopback."""

import json

import pytest
from fakes.fetching import get
from fakes.server import Book
from stores import by_time, stored

from funding_bt import fetch
from funding_bt.times import HOUR, parse_time


def test_binances_list_of_contracts(serve, real_data):
    fake = serve("binance", days=1, contracts=1)
    fake.books["币安人生USDT"] = fake.books["BTCUSDT"]
    fake.books |= {name: Book({}, {}) for name in ("XAUUSDT", "OMGUSDT")}
    replies = {path.stem: path.read_bytes() for path in (real_data / "replies/binance").iterdir()}
    fake.fault = lambda path, _: replies.get(path.rpartition("/")[2])
    transfer = get(fake, None)
    assert (transfer.failures, set(transfer.table["symbol"])) == ([], {"BTCUSDT", "币安人生USDT"})

    def field(name, key):
        return {row["symbol"]: row[key] for row in json.loads(replies[name])}

    contracts = stored("contracts")
    live = contracts.filter("live")
    assert dict(live["symbol", "hours"].rows()) == field("fundingInfo", "fundingIntervalHours")
    for column, name, key in (
        ("cap", "fundingInfo", "adjustedFundingRateCap"),
        ("interest", "premiumIndex", "interestRate"),
    ):
        stated = {symbol: float(value) for symbol, value in field(name, key).items()}
        assert dict(live["symbol", column].rows()) == stated
    assert contracts["underlying"].to_list() == ["coin", "commodity", "coin", "coin"]
    ends = contracts["delisted"].dt.epoch("s").to_list()
    assert ends == [None, None, None, parse_time("2025-01-31T09:00")]


def test_hyperliquids_history_across_its_early_changes_of_rule(serve, real_data):
    fake = serve("hyperliquid", days=1, contracts=1)
    folder = real_data / "replies/hyperliquid"
    history = json.loads((folder / "fundingHistory-BTC.json").read_text())

    def replay(path, query):
        if query["type"] == "meta":
            return (folder / "meta.json").read_bytes()
        rows = [row for row in history if query["startTime"] <= row["time"] <= query["endTime"]]
        return json.dumps(rows[:500]).encode()

    fake.fault, fake.now = replay, history[-1]["time"] // 1000 + 60
    transfer = fetch("hyperliquid", symbols="btc", start="2023-05-12")
    hours = [row["time"] // 1000 // HOUR * HOUR for row in history]
    assert by_time() == {
        t: float(row["fundingRate"]) for t, row in zip(hours, history, strict=True)
    }
    assert (transfer.failures, transfer.notes) == ([], [])
    assert transfer.table["rebuild_rmse_bp"].item() == pytest.approx(0, abs=1e-3)
