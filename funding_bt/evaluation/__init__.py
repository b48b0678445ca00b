"""Scores and leaderboards. Reads forecast tables and knows no model."""
