class Strategy:
    """Volatility expansion: after a quiet spell, buy the break of the upper band."""

    window = 20
    quiet = 0.8
    ranges = {"window": (6, 96), "quiet": (0.5, 1.2)}
    indicators = {
        "middle": bbands(window, 1.5),
        "upper": bbands(window, 1.5, part="upper"),
        "width": std(window, ago=1),
        "usual_width": sma(4 * window, of="width"),
    }

    def on_bar(self, bar: Bar) -> bool:
        if bar.position:
            return bar.close > bar.middle
        return bar.width < self.quiet * bar.usual_width and bar.close > bar.upper
