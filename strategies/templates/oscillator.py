class Strategy:
    """Oscillator: buy when recent losses outweigh gains; sell when gains outweigh losses."""

    period = 14
    band = 1.0
    ranges = {"period": (2, 100), "band": (0.2, 1.5)}
    indicators = {"rsi": rsi(period), "usual": std(500, of="rsi")}

    def on_bar(self, bar: Bar) -> bool | None:
        # A long RSI strays less from 50 than a short one, so the band is in its own deviations.
        if abs(bar.rsi - 50) > self.band * bar.usual:
            return bar.rsi < 50
        return None
