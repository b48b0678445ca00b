"""Forecasting models, a module a family, and their registry."""
