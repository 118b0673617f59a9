class Strategy:
    """Toss a coin every few bars. The tosses follow from the seed, never from a price."""

    seed = 1
    hold = 12
    ranges = {"seed": (1, 1_000_000), "hold": (1, 168)}

    def __init__(self) -> None:
        self.bars = 0

    def on_bar(self, bar: Bar) -> bool | None:
        toss, wait = divmod(self.bars, self.hold)
        self.bars += 1
        if wait:
            return None
        # Multiplying by a large odd number and folding the halves together scatters the bits.
        bits = self.seed * 2**32 + toss
        for _ in range(3):
            bits = (bits ^ bits >> 32) * 0x9E3779B97F4A7C15 % 2**64
        return bits >= 2**63
