class Strategy:
    """Double the stake after each losing spell, and begin again after a winning one."""

    first = 0.05
    spell = 12
    ranges = {"first": (0.01, 0.25), "spell": (2, 72)}
    indicators = {"change": roc(spell)}

    def on_bar(self, bar: Bar) -> float | None:
        if bar.bars_held % self.spell:
            return None
        return min(1.0, 2 * bar.position) if bar.position and bar.change < 0 else self.first
