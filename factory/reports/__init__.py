"""The report on a backtest or a stored strategy: a file of its own, or part of a page."""
