class Strategy:
    """Regime: follow moves while they have been lasting, and fade them while they have not."""

    horizon = 12
    memory = 400
    ranges = {"horizon": (3, 48), "memory": (100, 600)}
    indicators = {
        "step": roc(1),
        "move": roc(horizon),
        "step_spread": std(memory, of="step"),
        "move_spread": std(memory, of="move"),
    }

    def on_bar(self, bar: Bar) -> bool | None:
        if abs(bar.move) < 0.5 * bar.move_spread:
            return None
        # In a random walk, the variance of a move is that of its steps added up.
        lasting = bar.move_spread**2 > self.horizon * bar.step_spread**2
        return (bar.move > 0) == lasting
