"""Readers that turn outside data into market tables."""
