from math import sqrt


class Strategy:
    """Momentum: buy a rise that is large for the market's volatility; sell such a fall."""

    lookback = 24
    threshold = 0.5
    ranges = {"lookback": (2, 240), "threshold": (0.0, 1.5)}
    indicators = {"change": roc(lookback), "step": roc(1), "noise": std(168, of="step")}

    def on_bar(self, bar: Bar) -> bool | None:
        if abs(bar.change) > self.threshold * bar.noise * sqrt(self.lookback):
            return bar.change > 0
        return None
