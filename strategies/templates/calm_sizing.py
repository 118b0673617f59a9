class Strategy:
    """Volatility timing: hold much while the market is calmer than usual, and little otherwise."""

    window = 48
    full_at = 0.7
    ranges = {"window": (12, 168), "full_at": (0.4, 1.0)}
    indicators = {"step": roc(1), "now": std(window, of="step"), "usual": std(500, of="step")}

    def on_bar(self, bar: Bar) -> float | None:
        if not bar.now:
            return None
        size = min(1.0, (self.full_at * bar.usual / bar.now) ** 2)
        # A small change of size would only pay costs.
        return round(size, 1) if abs(size - bar.position) > 0.2 else None
