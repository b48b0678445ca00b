"""Downloading from the venues: one module for each, over the shared code in `remote`."""
