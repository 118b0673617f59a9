class Strategy:
    """Pullback: buy a short oversold dip, but only while the long trend rises."""

    period = 4
    oversold = 25.0
    trend = 200
    ranges = {"period": (2, 21), "oversold": (10.0, 45.0), "trend": (50, 500)}
    indicators = {"rsi": rsi(period), "drift": slope(trend)}

    def on_bar(self, bar: Bar) -> bool:
        if bar.position:
            return bar.rsi < 100 - self.oversold
        return bar.drift > 0 and bar.rsi < self.oversold
