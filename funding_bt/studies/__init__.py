"""Experiments on the market and on the fits, apart from any backtest."""
