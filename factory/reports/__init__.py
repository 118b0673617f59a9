"""One self-contained page about a backtest or a stored strategy."""
