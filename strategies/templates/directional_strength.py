class Strategy:
    """Range expansion: hold while highs are pushed further than lows, and decidedly so."""

    period = 14
    strong = 25.0
    ranges = {"period": (3, 72), "strong": (10.0, 40.0)}
    indicators = {"adx": adx(period), "up": plus_di(period), "down": minus_di(period)}

    def on_bar(self, bar: Bar) -> bool | None:
        if bar.up < bar.down:
            return False
        return True if bar.adx > self.strong else None
