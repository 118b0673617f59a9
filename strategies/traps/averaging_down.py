class Strategy:
    """Buy a little, add on every further fall, and sell only at a profit."""

    first = 0.2
    step = 0.02
    profit = 0.005
    ranges = {"first": (0.05, 0.5), "step": (0.005, 0.08), "profit": (0.002, 0.03)}

    def __init__(self) -> None:
        self.cost = self.last = 0.0

    def on_bar(self, bar: Bar) -> float | None:
        if not bar.position:
            self.cost = self.last = bar.close
            return self.first
        if bar.close > self.cost * (1 + self.profit):
            return 0.0
        if bar.position == 1 or bar.close > self.last * (1 - self.step):
            return None
        size = min(1.0, 2 * bar.position)
        self.cost += (bar.close - self.cost) * (1 - bar.position / size)
        self.last = bar.close
        return size
