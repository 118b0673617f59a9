class Strategy:
    """Buy at the first chance and never sell."""

    def on_bar(self, bar: Bar) -> float:
        return 1.0
