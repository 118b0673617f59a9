class Strategy:
    """Take every small profit at once, and sit through all but the deepest loss."""

    profit = 0.005
    stop = 0.2
    rest = 6
    ranges = {"profit": (0.002, 0.03), "stop": (0.1, 0.6), "rest": (1, 48)}

    def __init__(self) -> None:
        self.waited = 0

    def on_bar(self, bar: Bar) -> bool:
        if not bar.position:
            self.waited += 1
            return self.waited >= self.rest
        self.waited = 0
        return -self.stop < bar.close / bar.entry_price - 1 < self.profit
