"""The walk-forward loop and the run folder."""
