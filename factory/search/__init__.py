"""Propose sources. Research has no authority over capital: nothing here reaches the registry."""
