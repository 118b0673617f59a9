class Strategy:
    """Breakout: buy a close above the recent highs; leave on a trailing stop."""

    lookback = 48
    stop_atrs = 3.0
    ranges = {"lookback": (3, 200), "stop_atrs": (0.5, 6.0)}
    indicators = {"top": highest(lookback, of="high", ago=1), "atr": atr(14)}

    def __init__(self) -> None:
        self.stop = 0.0

    def on_bar(self, bar: Bar) -> bool:
        trail = bar.close - self.stop_atrs * bar.atr
        if not bar.position:
            self.stop = trail
            return bar.close > bar.top
        self.stop = max(self.stop, trail)
        return bar.close >= self.stop
