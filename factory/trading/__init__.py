"""Everything from the seat on: paper records, vaults, demotions and the loop that drives them."""
