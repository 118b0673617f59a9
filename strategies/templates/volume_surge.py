class Strategy:
    """Volume: follow the direction of the last bar on which unusually much was traded."""

    surge_z = 2.0
    hold = 24
    ranges = {"surge_z": (0.5, 4.0), "hold": (2, 120)}
    indicators = {"surge": zscore(168, of="volume")}

    def on_bar(self, bar: Bar) -> bool | None:
        if bar.surge > self.surge_z:
            return bar.close > bar.open
        return False if bar.bars_held >= self.hold else None
