class Strategy:
    """Time of day: hold through the same hours (UTC) every day."""

    from_hour = 13
    hours = 8
    ranges = {"from_hour": (0, 23), "hours": (2, 16)}

    def on_bar(self, bar: Bar) -> bool:
        # A target is filled at the next open, so it is the coming hour that counts.
        return (bar.hour + 1 - self.from_hour) % 24 < self.hours
