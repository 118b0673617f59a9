class Strategy:
    """Stay in cash."""

    def on_bar(self, bar: Bar) -> float:
        return 0.0
