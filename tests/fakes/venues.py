"""Each venue's REST API and archive, in its own formats."""

import gzip
import hashlib
import io
import re
import zipfile
from datetime import UTC, datetime

from fakes.server import DAY, Fake, Response

MISSING = Response(b"", 404)


def opening(close):
    return 1000 * (close - 60)


def late(ms):
    return lambda time: 1000 * time + ms


def in_period(time, label):
    return f"{datetime.fromtimestamp(time, UTC):%Y%m%d}".startswith(label.replace("-", ""))


class Binance(Fake):
    venue = "binance"
    header = True
    lost_from_monthly = ()

    def answer(self, path, query):
        if path.startswith("/data/futures/um/"):
            return self.file(path)
        endpoint, book = path.removeprefix("/fapi/v1/"), self.books.get(query.get("symbol"))
        if endpoint in ("exchangeInfo", "fundingInfo", "premiumIndex"):
            rows = [self.describe(symbol, book) for symbol, book in self.books.items()]
            dated = {"symbol": "BTCUSDT_261225", "contractType": "CURRENT_QUARTER"}
            return {"symbols": [*rows, dated]} if endpoint == "exchangeInfo" else rows
        if book is None:
            return Response({"code": -1121, "msg": "Invalid symbol."}, 400)
        bounds = query["startTime"], query["endTime"]
        if endpoint == "fundingRate":
            rows = [
                {"fundingTime": ms, "fundingRate": paid, "rateType": kind, "markPrice": ""}
                for ms, rate in self.between(book.rates, *bounds, late(4))
                for kind, paid in (("Special", "0.0042"), ("Regular", f"{rate:.8f}"))
                if kind == "Regular" or ms // 1000 % DAY == 0
            ]
            return self.oldest(rows, min(int(query["limit"]), 1000))
        assert (endpoint, query["interval"]) == ("premiumIndexKlines", "1m")
        rows = self.oldest(self.between(book.premiums, *bounds, opening), query["limit"])
        return [self.kline(ms, premium) for ms, premium in rows]

    def describe(self, symbol, book):
        return {
            "symbol": symbol,
            "contractType": "PERPETUAL",
            "status": "SETTLING" if book.delisted else "TRADING",
            "onboardDate": 1569398400000,
            "deliveryDate": 1000 * (book.delisted or 4133404800),
            "interestRate": "0.00010000",
            "fundingIntervalHours": 8,
            **self.caps(book.cap),
        }

    def caps(self, cap):
        return {"adjustedFundingRateCap": str(cap), "adjustedFundingRateFloor": str(-cap)}

    def kline(self, ms, premium):
        close = "0.0123" if ms + 60_000 > 1000 * self.now else repr(premium)  # still forming
        return [ms, "-0.0001", "0.001", "-0.002", close, "0", ms + 59_999, "0", 12, "0", "0", "0"]

    def file(self, path):
        symbol, kind, label = re.search(r"/(\w+)-(1m|fundingRate)-([\d-]+)\.zip", path).groups()
        book, monthly = self.books[symbol], "/monthly/" in path
        if kind == "fundingRate":
            header = "calc_time,funding_interval_hours,last_funding_rate"
            rows = [(1000 * t + 4, 8, r) for t, r in book.rates.items() if in_period(t, label)]
        else:
            header = (
                "open_time,open,high,low,close,volume,close_time,quote_volume,count,"
                "taker_buy_volume,taker_buy_quote_volume,ignore"
            )
            rows = [
                self.kline(opening(close), premium)
                for close, premium in book.premiums.items()
                if in_period(close - 60, label)
                and not (monthly and any(in_period(close - 60, d) for d in self.lost_from_monthly))
            ]
        if not rows or in_period(self.now, label):
            return MISSING
        lines = [header] * self.header + [",".join(map(str, row)) for row in rows]
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            archive.writestr(zipfile.ZipInfo(f"{symbol}-{kind}-{label}.csv"), "\n".join(lines))
        if path.endswith(".CHECKSUM"):
            return f"{hashlib.sha256(packed.getvalue()).hexdigest()}  {symbol}.zip\n".encode()
        return packed.getvalue()


class Aster(Binance):
    venue = "aster"

    def caps(self, cap):
        return {"fundingFeeCap": cap, "fundingFeeFloor": -cap}


class Gate(Fake):
    venue = "gate"

    def answer(self, path, query):
        if path.startswith("/futures_usdt/"):
            return self.file(path)
        endpoint = path.removeprefix("/api/v4/futures/usdt/")
        if endpoint == "contracts_all":
            if int(query["limit"]) > 100:
                return self.invalid("limit")
            rows = [self.describe(symbol, book) for symbol, book in self.books.items()]
            return self.oldest(rows[int(query["offset"]) :], query["limit"])
        if query["contract"] not in self.books:
            return Response({"label": "CONTRACT_NOT_FOUND"}, 400)
        book, first, last = self.books[query["contract"]], int(query["from"]), int(query["to"])
        if first < self.now - (self.depth or 180) * DAY:
            return self.invalid("from time exceeds 180-day limit")
        if endpoint == "funding_rate":
            first = max(first, last - 30 * DAY)
            rows = self.between(book.rates, 1000 * first, 1000 * last - 1, late(2000))
            page = self.newest_first(rows, query["limit"])
            return [{"r": f"{rate:.6f}", "t": ms // 1000} for ms, rate in page]
        assert (endpoint, query["interval"]) == ("premium_index", "1m")
        if "limit" in query or last - first >= 60_000:
            return self.invalid("limit conflicts with from and to, or too many points")
        rows = self.between(book.premiums, 1000 * first, 1000 * last, late(0))
        page = self.newest_first(rows, 1000)[::-1]
        return [{"t": ms / 1000, **dict.fromkeys("ohlc", repr(premium))} for ms, premium in page]

    def invalid(self, message):
        return Response({"label": "INVALID_PARAM_VALUE", "message": message}, 400)

    def describe(self, symbol, book):
        return {
            "name": symbol,
            "funding_interval": 28800,
            "funding_rate": "0.00777",
            "funding_rate_limit": str(book.cap),
            "interest_rate": "0.0003",
            "status": "delisted" if book.delisted else "trading",
            "delisted_time": float(book.delisted or 0),
        }

    def file(self, path):
        kind, symbol, label = re.search(r"/(\w+)/\d+/(\w+)-(\d+)\.csv\.gz", path).groups()
        book = self.books[symbol]
        if kind == "funding_applies":
            lines = [f"{t + 2},{r:.6f}\n" for t, r in book.rates.items() if in_period(t, label)]
        else:
            lines = [
                f"{t},0.0001,0.0003,{max(p, 0) * 9e4},{max(-p, 0) * 9e4},89985.0,90000.0,480\n"
                for t, p in book.premiums.items()
                if in_period(t, label)
            ]
        if not lines or in_period(self.now, label):
            return MISSING
        return gzip.compress("".join(lines).encode())


class Hyperliquid(Fake):
    venue = "hyperliquid"

    def answer(self, path, query):
        if query["type"] == "perpDexs":
            return [None, {"name": "xyz", "assetToFundingMultiplier": [["xyz:TSLA", "0.5"]]}]
        if query["type"] == "meta":
            own = [coin for coin in self.books if coin.rpartition(":")[0] == query.get("dex", "")]
            flags = {coin: {"isDelisted": True} for coin in own if self.books[coin].delisted}
            return {"universe": [{"name": coin, **flags.get(coin, {})} for coin in own]}
        if query["coin"] not in self.books:
            return Response(None, 500)
        book = self.books[query["coin"]]

        def stamp(time):
            return 1000 * time + (24 * 60_000 if time % (5 * DAY) == 3600 else 37)

        rows = self.between(book.rates, query["startTime"], query["endTime"], stamp)
        return [
            {
                "coin": query["coin"],
                "fundingRate": repr(rate),
                "premium": repr(book.premiums[ms // 3_600_000 * 3600]),
                "time": ms,
            }
            for ms, rate in self.oldest(rows, 500)
        ]


class Bybit(Fake):
    venue = "bybit"

    def answer(self, path, query):
        assert query["category"] == "linear"
        endpoint, book = path.removeprefix("/v5/market/"), self.books.get(query.get("symbol"))
        if endpoint == "instruments-info":
            rows = [self.describe(symbol, book) for symbol, book in self.books.items()]
            rows, at = (
                [r for r in rows if r["status"] == query["status"]],
                int(query.get("cursor", 0)),
            )
            return self.wrap(
                rows[at : at + 2], nextPageCursor=str(at + 2) if rows[at + 2 :] else ""
            )
        if book is None or ("startTime" in query and "endTime" not in query):
            return {"retCode": 10001, "retMsg": "params error", "result": {}}
        if endpoint == "funding/history":
            rows = self.between(book.rates, query["startTime"], query["endTime"], late(0))
            page = self.newest_first(rows, min(int(query["limit"]), 200))
            named = {"symbol": query["symbol"]}
            return self.wrap(
                [
                    named | {"fundingRate": repr(r), "fundingRateTimestamp": str(ms)}
                    for ms, r in page
                ]
            )
        assert (endpoint, query["interval"]) == ("premium-index-price-kline", "1")
        rows = self.between(book.premiums, query["start"], query["end"], opening)
        page = self.newest_first(rows, query["limit"])
        bars = [[str(ms), "0", "0.001", "-0.002", repr(premium)] for ms, premium in page]
        return self.wrap(bars, symbol=query["symbol"])

    def wrap(self, rows, **more):
        return {"retCode": 0, "retMsg": "OK", "result": {"list": rows, **more}}

    def describe(self, symbol, book):
        return {
            "symbol": symbol,
            "status": "Closed" if book.delisted else "Trading",
            "fundingInterval": 480,
            "upperFundingRate": str(book.cap),
            "lowerFundingRate": str(-book.cap),
            "launchTime": "1584230400000",
            "deliveryTime": str(1000 * (book.delisted or 0)),
        }


class Okx(Fake):
    venue = "okx"

    def answer(self, path, query):
        endpoint, symbol = path.removeprefix("/api/v5/public/"), query.get("instId")
        if endpoint == "instruments":
            return self.wrap([{"instId": symbol, "ctType": "linear"} for symbol in self.books])
        if symbol not in self.books:
            return {"code": "51001", "msg": "Instrument ID does not exist", "data": []}
        book, named = self.books[symbol], {"instId": symbol}
        if endpoint == "funding-rate":
            times = {"fundingTime": "1767225600000", "nextFundingTime": "1767254400000"}
            caps = {"maxFundingRate": str(book.cap), "minFundingRate": str(-book.cap)}
            return self.wrap([named | times | caps])
        bounds = int(query["before"]) + 1, int(query["after"]) - 1
        if endpoint == "funding-rate-history":
            page = self.newest_first(self.between(book.rates, *bounds, late(0)), query["limit"])
            estimate = named | {"fundingRate": "0.00777"}
            return self.wrap(
                [estimate | {"realizedRate": repr(r), "fundingTime": str(ms)} for ms, r in page]
            )
        rows = self.between(book.premiums, *bounds, late(-17_000))
        page = self.newest_first(rows, min(int(query["limit"]), 100))
        return self.wrap([named | {"premium": repr(p), "ts": str(ms)} for ms, p in page])

    def wrap(self, rows):
        return {"code": "0", "msg": "", "data": rows}


FAKES = {fake.venue: fake for fake in (Aster, Binance, Bybit, Gate, Hyperliquid, Okx)}
