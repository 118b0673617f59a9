class Strategy:
    """Overreaction: buy after one unusually bad bar, and hold for a fixed time."""

    size_z = 2.0
    hold = 6
    ranges = {"size_z": (0.5, 3.5), "hold": (1, 48)}
    indicators = {"step": roc(1), "shock": zscore(168, of="step")}

    def __init__(self) -> None:
        self.left = 0

    def on_bar(self, bar: Bar) -> bool:
        self.left = self.hold if bar.shock < -self.size_z else self.left - 1
        return self.left > 0
