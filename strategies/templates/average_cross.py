class Strategy:
    """Trend: hold while a fast average is above a slower one."""

    fast = 20
    slow_times = 3.0
    ranges = {"fast": (1, 100), "slow_times": (2.0, 8.0)}
    indicators = {"fast": ema(fast), "slow": ema(round(fast * slow_times))}

    def on_bar(self, bar: Bar) -> bool:
        return bar.fast > bar.slow
