class Strategy:
    """Reversion: buy a price far under its mean; sell once it has come back."""

    window = 48
    entry_z = 1.5
    exit_z = 0.0
    ranges = {"window": (6, 240), "entry_z": (0.3, 2.5), "exit_z": (0.0, 1.5)}
    indicators = {"z": zscore(window)}

    def on_bar(self, bar: Bar) -> float | None:
        if bar.z < -self.entry_z:
            return 1.0
        return 0.0 if bar.z > self.exit_z else None
