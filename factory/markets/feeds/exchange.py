"""Bars from any exchange that ccxt knows. Only public data is asked for, so no key is needed."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ccxt

from assay.factory import web_requests
from assay.factory.markets.feeds.feed import PYTH, TIMEOUT_SECONDS, FeedError, Origin, Quote, Row
from assay.sandbox.bars import interval_name
from assay.sandbox.problems import printable, suggestion

_USUAL_PAGE, _LARGEST_PAGE = 100, 1000


class Exchange:
    """ccxt spaces the requests by each exchange's own limit."""

    def __init__(self, origin: Origin, bar_seconds: int) -> None:
        self.origin, self.bar_seconds, name = origin, bar_seconds, origin.provider
        if name not in ccxt.exchanges:
            raise FeedError(
                "unknown_feed",
                f"There is no feed {name!r:.40}.{suggestion(name, [PYTH, *ccxt.exchanges])} Give "
                "pyth, or an exchange as ccxt names it, such as binance or kraken.",
            )
        settings = {"timeout": TIMEOUT_SECONDS * 1000, "requests_trust_env": origin.url is None}
        self._client = client = getattr(ccxt, name)(settings | {"enableRateLimit": True})
        if origin.url:
            client.urls = _moved(client.urls, origin.url.rstrip("/"))
        offered = {
            client.parse_timeframe(text): text
            for text in (client.timeframes or {} if client.has.get("fetchOHLCV") else {})
            if re.fullmatch(r"\d+[smhdw]", text)
        }
        if bar_seconds not in offered:
            raise FeedError(
                "bad_option",
                f"{name} has no bars of {interval_name(bar_seconds)}. Choose --interval from: "
                f"{', '.join(offered.values()) or 'none; it gives no bars'}.",
            )
        self._timeframe = offered[bar_seconds]
        about = ((client.features or {}).get("spot") or {}).get("fetchOHLCV") or {}
        self.page_bars = min(about.get("limit") or _USUAL_PAGE, _LARGEST_PAGE)

    def page(self, start: int) -> list[Row]:
        with self._explaining():
            rows = self._client.fetch_ohlcv(
                self.origin.symbol, self._timeframe, start * 1000, self.page_bars
            )
            return [[row[0] // 1000, *row[1:6]] for row in rows]

    def quote(self) -> Quote | None:
        return None

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        name, symbol = self.origin.provider, self.origin.symbol
        try:
            yield
        except ccxt.BadSymbol:
            hint = suggestion(symbol, self._client.symbols or [])
            message = f"{name} has no symbol {symbol!r:.40}.{hint} Write it as BASE/QUOTE."
            raise FeedError("unknown_symbol", message) from None
        except (ccxt.RateLimitExceeded, ccxt.DDoSProtection):
            headers = self._client.last_response_headers or {}
            wait = web_requests.retry_after(headers.get("Retry-After", ""))
            message = f"{name} says that it is asked too often."
            raise FeedError("rate_limited", message, 60 if wait is None else wait) from None
        except (ccxt.AuthenticationError, ccxt.BadRequest, ccxt.NotSupported) as error:
            raise FeedError("feed_refused", f"{name} refused: {_words(error)}") from None
        except Exception as error:  # ccxt reads a malformed reply until something breaks.
            raise FeedError("feed_failed", f"{name} failed: {_words(error)}", 0) from None


def _words(error: Exception) -> str:
    return f"{type(error).__name__}, {printable(' '.join(str(error).split())):.200}."


def _moved(urls: Any, host: str) -> Any:
    if isinstance(urls, dict):
        return {name: _moved(one, host) for name, one in urls.items()}
    return re.sub("^https?://[^/]+", lambda _: host, urls) if isinstance(urls, str) else urls
