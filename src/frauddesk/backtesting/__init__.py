"""A backtest: fit on the past, decide the test period, and sum it up."""
