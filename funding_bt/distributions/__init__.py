"""Predictive distributions, with their means, quantiles and scores."""
