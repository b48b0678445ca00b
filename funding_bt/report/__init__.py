"""Showing results to people: as tables, verdicts, figures and the HTML report."""
