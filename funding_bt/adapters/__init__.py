"""Turning outside data into market tables: a module a venue, and readers for users' files."""
